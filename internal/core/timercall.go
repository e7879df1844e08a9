package core

import (
	"context"
	"fmt"

	"github.com/vertigo/vertigo/internal/executor"
)

// RunTimerCall runs a timer's function in the calling task, so that a drain waits for it as for a handler, except
// while it sleeps: one that sleeps and tries again may never end.
func (c *Context) RunTimerCall(name fmt.Stringer, fn func()) {
	f := executor.Current()
	f.Name, f.IsTimerCall = name, true
	defer func() {
		f.Name, f.IsTimerCall = nil, false
		uncountTimerCall(f)
	}()
	fn()
}

func (c *Context) countTimerCall(f *executor.Fiber) {
	if f.Sleeping {
		uncountTimerCall(f)
	} else if f.CountedOn == nil {
		calls := &c.needExtras().timerCalls
		calls.CompareAndSwap(nil, new(executor.Latch))
		f.CountedOn = calls.Load()
		f.CountedOn.Add(1)
	}
}

func uncountTimerCall(f *executor.Fiber) {
	if f.CountedOn != nil {
		f.CountedOn.Done()
		f.CountedOn = nil
	}
}

// awaitTimerCalls waits for those that are counted now. Later ones are counted apart, or a chain would have no end.
func (c *Context) awaitTimerCalls(req *StopRequest) {
	if x := c.extras.Load(); x != nil && x.timerCalls.Load() != nil && req.Overruns(x.timerCalls.Swap(new(executor.Latch)).Wait) {
		req.Stuck(c, "a timer's call")
	}
}

// AwaitTimerCalls lets a closing runtime wait for the calls that are under way, as it does for handlers.
func (c *Context) AwaitTimerCalls(limit context.Context) {
	if x := c.extras.Load(); x != nil && x.timerCalls.Load() != nil {
		_ = x.timerCalls.Load().Wait(limit) // the drain waits for them again
	}
}

// NeedsTicks reports whether a context that is stopping has work that a periodic timer may be about to finish, as
// with a batch: a task that waits for something other than time, or a request that is kept to be answered.
func (c *Context) NeedsTicks() bool {
	x := c.needExtras()
	suspended, _ := c.owner.Suspended()
	return suspended > int(x.sleepers.Load()) || x.pending.count(PendingReply) > 0
}
