package core

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/timer"
)

const (
	// pendingIdleTimeout is how long a stopping context waits for pending work that makes no progress.
	// Some ends only when it is cancelled, so it cannot wait for all.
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
	named        container.List[fmt.Stringer]
	waiters      executor.WaitList[uint64] // by the value of ended that they wait for
}

// BeginPending counts a piece of pending work until EndPending.
func (c *Context) BeginPending(kind PendingKind) {
	c.changePending(func(p *pendingWork) { p.open[kind], p.begun = p.open[kind]+1, p.begun+1 })
}

// EndPending is called once the work's listeners, if any, are queued.
func (c *Context) EndPending(kind PendingKind) {
	c.changePending(func(p *pendingWork) { p.open[kind], p.ended = p.open[kind]-1, p.ended+1 })
}

// NamedWork is the place of a piece of pending work among those that a stop can name.
type NamedWork = container.Link[fmt.Stringer]

// BeginNamed is BeginPending for work that is logged as what if a stop cancels it.
func (c *Context) BeginNamed(kind PendingKind, link *NamedWork, what fmt.Stringer) {
	c.changePending(func(p *pendingWork) {
		p.open[kind], p.begun = p.open[kind]+1, p.begun+1
		p.named.Push(link, what)
	})
}

// EndNamed is EndPending for BeginNamed.
func (c *Context) EndNamed(kind PendingKind, link *NamedWork) {
	c.changePending(func(p *pendingWork) {
		p.open[kind], p.ended = p.open[kind]-1, p.ended+1
		p.named.Remove(link)
	})
}

func (p *pendingWork) count(kind PendingKind) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.open[kind]
}

func (c *Context) changePending(change func(*pendingWork)) {
	p := &c.needExtras().pending
	p.mu.Lock()
	defer p.mu.Unlock()
	if change(p); !c.Reached(EndIntake) {
		return
	}
	p.changedAt = c.rt.Now()
	p.waiters.WakeIf(func(until uint64) bool { return p.ended >= until })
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

// DrainWait returns how long a stop waits for work that makes no progress.
func (c *Context) DrainWait() time.Duration {
	return cmp.Or(c.group.Limits.DrainWait, pendingIdleTimeout)
}

// awaitPendingRound reports whether work was pending, and that much has since ended.
func (c *Context) awaitPendingRound(limit context.Context, p *pendingWork) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended == p.begun {
		return false
	}
	idleTimeout := c.DrainWait()
	for until := p.begun; p.ended < until; {
		left := time.Duration(p.changedAt.Add(idleTimeout) - c.rt.Now())
		if p.open[PendingCall] > 0 && p.open[PendingReply] > 0 {
			left = idleTimeout
		}
		if left <= 0 || limit.Err() != nil || c.Reached(Cancel) {
			return false
		}
		idle, cancel := context.WithTimeout(limit, left)
		_ = p.waiters.Wait(idle, &p.mu, until) // the loop looks at why it ended
		cancel()
	}
	return true
}

// BeginWork counts a blocking call, which the context waits for before its close hooks run.
// The caller calls Done on the result.
func (c *Context) BeginWork() *executor.Latch {
	work := &c.needExtras().work
	work.Add(1)
	return work
}

// BeginBackground counts background work, and returns the context that tells it to end.
// The caller calls Done on the latch. It reports false if c is cancelled.
func (c *Context) BeginBackground() (context.Context, *executor.Latch, bool) {
	x := c.needExtras()
	ctx := x.intake.Get(func() (context.Context, context.CancelFunc) { return context.WithCancel(c.Public()) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Reached(Cancel) {
		return nil, nil, false
	}
	x.background.Add(1)
	return ctx, &x.background, true
}
