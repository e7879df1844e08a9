package core

import (
	"context"
	"sync"
	"time"
)

const (
	// errandPatience is how long a stopping context waits for errands that make no progress.
	// Some end only when they are cancelled, so it cannot wait for all.
	errandPatience = 500 * time.Millisecond
	// errandRounds is how many errands deep a chain of listeners is followed. Some chains have no end.
	errandRounds = 4
)

// Errand is work that a task has left unfinished behind it, and that a drain should let finish.
type Errand int

// The kinds of errand.
const (
	// Call is a blocking call, a request made without waiting, or a task posted to run in parallel.
	Call Errand = iota
	// Debt is a request kept to be answered later.
	Debt
)

type errands struct {
	mu           sync.Mutex
	open         [2]int // by kind
	begun, ended uint64
	changedAt    Instant // kept only once the context is stopping
	waiters      List[*errandWaiter]
}

type errandWaiter struct {
	until uint64
	Signal
	link Link[*errandWaiter]
}

// BeginErrand counts an errand until EndErrand.
func (c *Context) BeginErrand(kind Errand) {
	c.changeErrands(func(e *errands) { e.open[kind], e.begun = e.open[kind]+1, e.begun+1 })
}

// EndErrand is called once the errand's listeners, if any, are queued.
func (c *Context) EndErrand(kind Errand) {
	c.changeErrands(func(e *errands) { e.open[kind], e.ended = e.open[kind]-1, e.ended+1 })
}

func (c *Context) changeErrands(change func(*errands)) {
	e := &c.needExtras().errands
	e.mu.Lock()
	defer e.mu.Unlock()
	if change(e); !c.Reached(EndIntake) {
		return
	}
	e.changedAt = c.rt.Now()
	for w := range e.waiters.All() {
		if e.ended >= w.until {
			w.Fire()
		}
	}
}

// AwaitErrands waits for the errands and their listeners, for as long as they make progress or a kept
// request may depend on a call.
func (c *Context) AwaitErrands(limit context.Context) {
	x := c.extras.Load()
	for round := 0; x != nil && round < errandRounds && c.awaitOpenErrands(limit, &x.errands); round++ {
		var passed Latch
		c.Barrier(&passed)
		if passed.Wait(limit) != nil {
			return
		}
	}
}

// awaitOpenErrands reports whether there were some, and as many have ended.
func (c *Context) awaitOpenErrands(limit context.Context, e *errands) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended == e.begun {
		return false
	}
	w := &errandWaiter{until: e.begun}
	e.waiters.Push(&w.link, w)
	defer e.waiters.Remove(&w.link)
	for e.ended < w.until {
		left := time.Duration(e.changedAt.Add(errandPatience) - c.rt.Now())
		if e.open[Call] > 0 && e.open[Debt] > 0 {
			left = errandPatience
		}
		if left <= 0 || limit.Err() != nil || c.Reached(Cancel) {
			return false
		}
		e.mu.Unlock()
		patience, cancel := context.WithTimeout(limit, left)
		_ = w.Wait(patience) // the loop looks at why it ended
		cancel()
		e.mu.Lock()
	}
	return true
}
