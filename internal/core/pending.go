package core

import (
	"context"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/timer"
)

const (
	// pendingIdleTimeout is how long a stopping context waits for pending work that makes no progress.
	// Some end only when they are cancelled, so it cannot wait for all.
	pendingIdleTimeout = 500 * time.Millisecond
	// pendingRounds is how many steps deep a chain of listeners is followed. Some chains have no end.
	pendingRounds = 4
)

// PendingKind is a kind of work that a task has left unfinished behind it, and that a drain should let finish.
type PendingKind int

// The kinds of pending work.
const (
	// PendingCall is a blocking call, a request made without waiting, or a task posted to run in parallel.
	PendingCall PendingKind = iota
	// PendingReply is a request kept to be answered later.
	PendingReply
)

type pendingWork struct {
	mu           sync.Mutex
	open         [2]int // by kind
	begun, ended uint64
	changedAt    timer.Instant // kept only once the context is stopping
	waiters      container.List[*pendingWaiter]
}

type pendingWaiter struct {
	until uint64
	executor.Signal
	link container.Link[*pendingWaiter]
}

// BeginPending counts a piece of pending work until EndErrand.
func (c *Context) BeginPending(kind PendingKind) {
	c.changePending(func(p *pendingWork) { p.open[kind], p.begun = p.open[kind]+1, p.begun+1 })
}

// EndPending is called once the work's listeners, if any, are queued.
func (c *Context) EndPending(kind PendingKind) {
	c.changePending(func(p *pendingWork) { p.open[kind], p.ended = p.open[kind]-1, p.ended+1 })
}

func (c *Context) changePending(change func(*pendingWork)) {
	p := &c.needExtras().pending
	p.mu.Lock()
	defer p.mu.Unlock()
	if change(p); !c.Reached(EndIntake) {
		return
	}
	p.changedAt = c.rt.Now()
	for w := range p.waiters.All() {
		if p.ended >= w.until {
			w.Fire()
		}
	}
}

// AwaitPending waits for the pending work and its listeners, for as long as it makes progress or a kept
// request may depend on a call.
func (c *Context) AwaitPending(limit context.Context) {
	x := c.extras.Load()
	for round := 0; x != nil && round < pendingRounds && c.awaitPendingRound(limit, &x.pending); round++ {
		var passed executor.Latch
		c.Barrier(&passed)
		if passed.Wait(limit) != nil {
			return
		}
	}
}

// awaitPendingRound reports whether there were some, and as many have ended.
func (c *Context) awaitPendingRound(limit context.Context, p *pendingWork) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended == p.begun {
		return false
	}
	w := &pendingWaiter{until: p.begun}
	p.waiters.Push(&w.link, w)
	defer p.waiters.Remove(&w.link)
	for p.ended < w.until {
		left := time.Duration(p.changedAt.Add(pendingIdleTimeout) - c.rt.Now())
		if p.open[PendingCall] > 0 && p.open[PendingReply] > 0 {
			left = pendingIdleTimeout
		}
		if left <= 0 || limit.Err() != nil || c.Reached(Cancel) {
			return false
		}
		p.mu.Unlock()
		idle, cancel := context.WithTimeout(limit, left)
		_ = w.Wait(idle) // the loop looks at why it ended
		cancel()
		p.mu.Lock()
	}
	return true
}
