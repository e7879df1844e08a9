package core

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/pending"
	"github.com/vertigo/vertigo/internal/timer"
)

const (
	// pendingIdleTimeout is how long a stopping context waits for pending work that makes no progress.
	// Some work ends only when it is cancelled, so a stop cannot wait for all of it.
	pendingIdleTimeout = 500 * time.Millisecond
	// pendingRounds is how many steps deep a chain of listeners is followed. Some chains have no end.
	pendingRounds = 4
)

// pendingOwner is a Context as package pending sees it.
type pendingOwner Context

func (o *pendingOwner) Now() timer.Instant { return o.rt.Now() }
func (o *pendingOwner) Draining() bool     { return (*Context)(o).Reached(EndIntake) }
func (o *pendingOwner) Cancelled() bool    { return (*Context)(o).Reached(Cancel) }

// BeginPending counts work until EndPending. Unless link is nil, it is logged as what if a stop cancels it.
func (c *Context) BeginPending(kind pending.Kind, link *pending.Link, what fmt.Stringer) {
	c.needExtras().pending.Begin((*pendingOwner)(c), kind, link, what)
}

// EndPending is called once the work's listeners, if any, are queued.
func (c *Context) EndPending(kind pending.Kind, link *pending.Link) {
	c.needExtras().pending.End((*pendingOwner)(c), kind, link)
}

// AwaitPending waits for the pending work and its listeners, for as long as it makes progress or a kept
// request may depend on a call.
func (c *Context) AwaitPending(limit context.Context) {
	x := c.extras.Load()
	for round := 0; x != nil && round < pendingRounds && x.pending.Await(limit, (*pendingOwner)(c), c.DrainWait()); round++ {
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
