package core

import "context"

// A context stops in three parts: Drain, Withdraw and Dispose. A verticle's Stop runs before the last.
// Each is called from a Control task that is bound to context.Background, so only the order ends its waits.

// Drain ends intake and handles the messages accepted so far.
func (c *Context) Drain(order *Order) {
	c.Wind(EndIntake, nil)
	c.joinIntake(order)
	c.Wind(Flush, order)
	c.yield()
	if order.Overruns(func(ctx context.Context) error { return c.awaitSuspended(ctx, Message) }) {
		order.Stuck(c, "a handler")
	}
	c.finishErrands(order)
}

// Withdraw undeploys the children, and then lets the consumers finish and leave.
func (c *Context) Withdraw(order *Order) {
	c.Wind(Children, order)
	c.Wind(Unroute, nil)
	c.Wind(Finish, order)
	c.finishErrands(order)
}

func (c *Context) finishErrands(order *Order) {
	if c.extras.Load() != nil {
		limit, cancel := order.FirstHalf()
		defer cancel()
		c.AwaitErrands(limit)
	}
}

// Dispose cancels the context, waits for its tasks and blocking calls to return, and runs its close hooks.
func (c *Context) Dispose(order *Order) {
	c.Cancel()
	c.yield()
	// Halfway, so that code which ignores its cancellation leaves the close hooks some of the grace.
	limit, stop := order.halfGrace()
	defer stop()
	if c.awaitSuspended(limit, 0) != nil {
		order.Stuck(c, "a task")
	}
	if x := c.extras.Load(); x != nil {
		if x.background.Wait(limit) != nil {
			order.Stuck(c, "background work")
		}
		if x.work.Wait(limit) != nil {
			order.Stuck(c, "a blocking call or parallel task")
		}
		c.yield() // for the listeners and failures that these left
	}
	if !c.Reached(Children) {
		c.Wind(Children, order)
	}
	c.Wind(Release, order)
	c.Wind(Abandon, nil)
	c.yield()
	order.Finished(c)
	c.rt.strike(c)
}

func (o *Order) halfGrace() (context.Context, func()) {
	if o.Context.Err() == nil {
		return o.Context, func() {}
	}
	return context.WithTimeout(o.Last, Grace/2)
}

func (c *Context) joinIntake(order *Order) {
	if x := c.extras.Load(); x != nil && order.Overruns(x.background.Wait) {
		order.Stuck(c, "background work")
	}
	c.Wind(JoinIntake, order)
}

// yield lets the tasks that are queued now begin.
func (c *Context) yield() {
	lane := c.tasks.lane
	if !lane.filled.Load() && c.tasks.box.empty() {
		return
	}
	var passed Latch
	c.Barrier(&passed)
	_ = passed.Wait(context.Background()) // nothing ends this wait but the barrier
}

// awaitSuspended waits for the end of the tasks that are suspended now and have all the given traits.
func (c *Context) awaitSuspended(ctx context.Context, traits Traits) error {
	if c.suspended.Empty() {
		return nil
	}
	finished := new(Latch)
	for f := range c.suspended.All() {
		if f.task.port.traits&traits == traits {
			f.finished = finished
			finished.Add(1)
		}
	}
	return finished.Wait(ctx)
}
