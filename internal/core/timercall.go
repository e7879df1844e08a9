package core

import (
	"context"
	"fmt"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/pending"
	"github.com/vertigo/vertigo/internal/stopping"
)

// RunTimerCall runs a timer's function in the calling task, so that a drain waits for it as for a handler, except
// while it sleeps or waits for a channel: one that does so in a loop may never end.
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
	if isIdle(f) {
		uncountTimerCall(f)
	} else if f.CountedOn == nil {
		calls := &c.needExtras().timerCalls
		calls.CompareAndSwap(nil, new(executor.Latch))
		f.CountedOn = calls.Load()
		f.CountedOn.Add(1)
	}
}

// isIdle reports whether a task waits in a way that may go on for ever, with no work under way.
func isIdle(f *executor.Fiber) bool {
	return f.WaitsFor == executor.ForTime || f.WaitsFor == executor.ForChannel
}

func uncountTimerCall(f *executor.Fiber) {
	if f.CountedOn != nil {
		f.CountedOn.Done()
		f.CountedOn = nil
	}
}

// awaitTimerCalls waits for the timers' calls that are counted now. Later ones are counted apart, or a chain would have no end.
func (c *Context) awaitTimerCalls(req *stopping.Request) {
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
// with a batch. A handler that waits for a promise or a channel is drained in any case, so it gets ticks for as long
// as it waits. Other work may be idle for good, and gets them only early on. The caller is a task of c.
func (c *Context) NeedsTicks(early bool) bool {
	if c.group.Kind == MultiThreadedWorker { // such a worker lists no suspended tasks
		return early && (c.owner.AwaitsOwnTasks() || c.needExtras().pending.Count(pending.Reply) > 0)
	}
	for f := range c.owner.SuspendedTasks {
		if _, _, isMessage := f.Task(); isMessage && f.WaitsFor == executor.ForChannel ||
			f.WaitsFor == executor.ForPromise && (isMessage || early && !f.IsTimerCall) {
			return true
		}
	}
	return early && c.needExtras().pending.Count(pending.Reply) > 0
}
