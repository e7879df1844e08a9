package core

import (
	"context"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
)

// A context stops in three parts: Drain, Withdraw and Dispose. A verticle's Stop runs before the last.
// Each is called from a Control task whose wait context is context.Background, so only the request ends its waits.

// Drain ends intake and handles the messages accepted so far. stops says whether the verticle has a Stop to run.
func (c *Context) Drain(req *stopping.Request, stops bool) {
	c.EnterPhase(EndIntake, nil)
	step, end := req.Step(stops || c.hasLaterSteps(req))
	c.joinIntake(step)
	end()
	c.finishWork(req, stops, func(step *stopping.Request) {
		c.EnterPhase(Flush, step)
		c.yield()
		if step.Overruns(func(ctx context.Context) error { return c.owner.AwaitSuspended(ctx, executor.Message) }) {
			step.Stuck(c, "a handler")
		}
	})
}

// Withdraw undeploys the children, and then lets the consumers finish and leave.
func (c *Context) Withdraw(req *stopping.Request, stops bool) {
	c.EnterPhase(Children, req)
	c.EnterPhase(Unroute, nil)
	c.finishWork(req, stops, func(step *stopping.Request) {
		c.EnterPhase(Finish, step)
	})
	c.EnterPhase(EndTicks, nil)
	if c.group.Serial && stops {
		c.endSerialTask(req)
	}
}

// endSerialTask keeps Stop from beginning in the middle of a task. One that is still suspended is cancelled: at
// once if it is an idle timer's call, and else after the drain's wait.
func (c *Context) endSerialTask(req *stopping.Request) {
	for f := range c.owner.SuspendedTasks {
		if f.SerialActivity() == nil {
			continue
		}
		wait := c.DrainWait()
		if f.IsTimerCall && isIdle(f) {
			wait = 0
		}
		step, end := req.Step(true)
		defer end()
		limit, cancel := context.WithTimeout(step.Context, wait)
		defer cancel()
		if c.owner.AwaitSuspended(limit, executor.Serial) != nil {
			c.Cancel()
			_ = c.owner.AwaitSuspended(step.Context, executor.Serial) // Dispose names it if it does not return
		}
		return
	}
}

// finishWork is a step that waits for messages, and then for timers' calls and pending work. If it runs out of
// time the context is cancelled, so that no later step waits for the same work again.
func (c *Context) finishWork(req *stopping.Request, stops bool, awaitMessages func(step *stopping.Request)) {
	step, end := req.Step(stops || c.hasLaterSteps(req))
	defer end()
	if step != req {
		defer c.rt.AfterDone(step.Context, c.Cancel)()
	}
	awaitMessages(step)
	c.awaitTimerCalls(step)
	if c.extras.Load() != nil {
		limit, cancel := step.FirstHalf()
		defer cancel()
		if c.group.Limits.DrainWait > 0 {
			limit = step.Context
		}
		c.AwaitPending(limit)
	}
	if step.Context.Err() != nil {
		c.Cancel()
		if step != req && req.Err() == nil {
			req.Stuck(c, "a task")
		}
	}
}

// hasLaterSteps reports whether close hooks or children of c, or others that stop under req, have yet to have their time.
func (c *Context) hasLaterSteps(req *stopping.Request) bool {
	return req.Shared() || c.has(isCleanUp)
}

func isCleanUp(r Resource) bool {
	_, ok := r.(CleanUp)
	return ok
}

func (c *Context) has(match func(Resource) bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for r := range c.resources.All() {
		if match(r) {
			return true
		}
	}
	return false
}

// Dispose cancels the context, waits for its tasks and blocking calls to return, and runs its close hooks.
func (c *Context) Dispose(req *stopping.Request) {
	c.Cancel()
	c.yield()
	step, end := req.Step(c.hasLaterSteps(req))
	defer end()
	limit, stop := step.OrHalfGrace()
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
		c.yield() // for the listeners and failures that the tasks and calls left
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

func (c *Context) joinIntake(req *stopping.Request) {
	if x := c.extras.Load(); x != nil && !x.intakeOverran.Load() && req.Overruns(x.background.Wait) {
		x.intakeOverran.Store(true)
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
