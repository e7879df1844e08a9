package core

import (
	"context"

	"github.com/vertigo/vertigo/internal/executor"
)

// A context stops in three parts: Drain, Withdraw and Dispose. A verticle's Stop runs before the last.
// Each is called from a Control task whose wait context is context.Background, so only the request ends its waits.

// Drain ends intake and handles the messages accepted so far.
func (c *Context) Drain(req *StopRequest) {
	c.EnterPhase(EndIntake, nil)
	c.joinIntake(req)
	c.EnterPhase(Flush, req)
	c.yield()
	if req.Overruns(func(ctx context.Context) error { return c.owner.AwaitSuspended(ctx, executor.Message) }) {
		req.Stuck(c, "a handler")
	}
	c.finishPending(req)
}

// Withdraw undeploys the children, and then lets the consumers finish and leave.
func (c *Context) Withdraw(req *StopRequest) {
	c.EnterPhase(Children, req)
	c.EnterPhase(Unroute, nil)
	c.EnterPhase(Finish, req)
	c.finishPending(req)
}

func (c *Context) finishPending(req *StopRequest) {
	if c.extras.Load() != nil {
		limit, cancel := req.FirstHalf()
		defer cancel()
		c.AwaitPending(limit)
	}
}

// Dispose cancels the context, waits for its tasks and blocking calls to return, and runs its close hooks.
func (c *Context) Dispose(req *StopRequest) {
	c.Cancel()
	c.yield()
	// Halfway, so that code which ignores its cancellation leaves the close hooks some of the grace.
	limit, stop := req.halfGrace()
	defer stop()
	if c.owner.AwaitSuspended(limit, 0) != nil {
		req.Stuck(c, "a task")
	}
	if x := c.extras.Load(); x != nil {
		if x.background.Wait(limit) != nil {
			req.Stuck(c, "background work")
		}
		if x.work.Wait(limit) != nil {
			req.Stuck(c, "a blocking call or parallel task")
		}
		c.yield() // for the listeners and failures that these left
	}
	if !c.Reached(Children) {
		c.EnterPhase(Children, req)
	}
	c.EnterPhase(Release, req)
	c.EnterPhase(Abandon, nil)
	c.yield()
	req.Finished(c)
	c.rt.removeContext(c)
}

func (r *StopRequest) halfGrace() (context.Context, func()) {
	if r.Context.Err() == nil {
		return r.Context, func() {}
	}
	return context.WithTimeout(r.GraceContext, StopGrace/2)
}

func (c *Context) joinIntake(req *StopRequest) {
	if x := c.extras.Load(); x != nil && req.Overruns(x.background.Wait) {
		req.Stuck(c, "background work")
	}
	c.EnterPhase(JoinIntake, req)
}

// yield lets the tasks that are queued now begin.
func (c *Context) yield() {
	if c.owner.Idle() {
		return
	}
	var passed executor.Latch
	c.Barrier(&passed)
	_ = passed.Wait(context.Background()) // nothing ends this wait but the barrier
}
