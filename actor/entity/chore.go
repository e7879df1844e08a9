package entity

import (
	std "context"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/timer"
)

// chore is work on the store that runs once at a time, and again after a pause if it fails. Whoever wants it and finds
// it not running starts a goroutine, which ends only when it finds it not wanted, both under mu. The mutex is taken
// after any other.
type chore struct {
	registry *registry
	// do returns how soon it is to run again by itself, or zero if it need not.
	do   func(std.Context) (again time.Duration, _ error)
	warn func(error)

	// The goroutine owns these two.
	failures int
	timer    timer.Entry

	mu              sync.Mutex
	running, wanted bool
}

func (c *chore) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted = true
	if !c.running {
		c.running = true
		c.registry.start(c.run)
	}
}

func (c *chore) run() {
	r := c.registry
	for c.take() {
		again, err := c.do(r.ctx)
		if err == nil || r.rt.Closing() {
			c.failures = 0
		} else {
			c.failures++
			c.warn(err)
			again = delivery.AfterStoreFailure.Pause(c.failures)
		}
		r.timers.Clear(&c.timer)
		if again > 0 {
			r.timers.Set(&c.timer, r.rt.Now().Add(again), c)
		}
	}
}

func (c *chore) OnTimer(closed error) {
	if closed == nil {
		c.begin()
	}
}

func (c *chore) take() (wanted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running = c.wanted && !c.registry.rt.Closing()
	c.wanted = false
	return c.running
}
