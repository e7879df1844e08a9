package actor

import (
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/timer"
)

// receiveTimeout is protoactor's receive timeout for one life, on that life's timers. protoactor's own changes the
// actor from its timer's goroutine. Like that one, it stands still while a message is handled, and fires once.
type receiveTimeout struct {
	instance *instanceActor
	life     *core.Context

	mu       sync.Mutex    // the tasks of a multi-threaded worker overlap
	duration time.Duration // zero while it is off
	handling int           // messages that have begun and not ended
	current  *expiry       // nil unless it is counting down, or its task is queued
}

// expiry is one countdown, and the task that ends it. A message that is ahead of that task still makes it void.
type expiry struct {
	of    *receiveTimeout
	entry timer.Entry
}

func (c *messageContext) CancelReceiveTimeout() { c.SetReceiveTimeout(0) }

func (c *messageContext) SetReceiveTimeout(d time.Duration) {
	if d < time.Millisecond { // as in protoactor
		d = 0
	}
	i := c.instance
	t := i.timeout()
	for t == nil {
		if d == 0 {
			return
		}
		slot, life := &i.needExtras().timeout, i.Life()
		if old := slot.Load(); old == nil || old.life != life {
			slot.CompareAndSwap(old, &receiveTimeout{instance: i, life: life})
		}
		t = i.timeout()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if d != t.duration {
		t.duration = d
		t.restart()
	}
}

func (c *messageContext) ReceiveTimeout() time.Duration {
	t := c.instance.timeout()
	if t == nil {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.duration
}

// timeout returns the current life's receive timeout, or nil if it has set none.
func (i *instanceActor) timeout() *receiveTimeout {
	if x := i.extras.Load(); x != nil {
		if t := x.timeout.Load(); t != nil && t.life == i.Life() {
			return t
		}
	}
	return nil
}

// pauseTimeout is called as a message begins. It returns what resumeTimeout needs.
func (i *instanceActor) pauseTimeout() *receiveTimeout {
	t := i.timeout()
	if t != nil {
		t.addHandling(1)
	}
	return t
}

func (i *instanceActor) resumeTimeout(paused *receiveTimeout) {
	if paused != nil {
		paused.addHandling(-1)
	} else if t := i.timeout(); t != nil { // it was first set during this message
		t.addHandling(0)
	}
}

func (t *receiveTimeout) addHandling(n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.handling += n
	t.restart()
}

// restart begins the countdown anew, if there is to be one. The caller holds mu.
func (t *receiveTimeout) restart() {
	if t.current != nil {
		t.life.Timers().Clear(&t.current.entry)
		t.current = nil
	}
	if t.duration > 0 && t.handling == 0 {
		t.current = &expiry{of: t}
		t.life.Timers().Set(&t.current.entry, t.life.Runtime().Now().Add(t.duration), t.current)
	}
}

func (e *expiry) OnTimer(closed error) {
	if closed == nil {
		e.of.instance.user.Send(e, notice{})
	}
}

// take turns the timeout off, and reports whether it is still due.
func (e *expiry) take() bool {
	t := e.of
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != e || t.life != t.instance.Life() {
		return false
	}
	t.current, t.duration = nil, 0
	return true
}
