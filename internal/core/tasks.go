package core

import "context"

type funcHandler struct{}

func (funcHandler) Run(body, _ any)          { body.(func())() }
func (funcHandler) Failed(_, _ any, _ error) {}

type postHandler Context

func (h *postHandler) Run(body, _ any) {
	if h.posted.Add(-1); h.tasks.traits&Overlapping != 0 {
		f := currentFiber(nil)
		f.pending = true
		defer f.endPending()
	}
	body.(func())()
}

func (*postHandler) Failed(_, _ any, _ error) {}

func (f *fiber) endPending() {
	if f.pending {
		f.pending = false
		f.owner.EndPending(PendingCall)
	}
}

// Enqueue queues fn as a task, even if the context is closed.
func (c *Context) Enqueue(fn func()) {
	// A barrier does not see to a task that runs on a lane of its own, so until that ends or waits it is an errand.
	if c.posted.Add(1); c.tasks.traits&Overlapping != 0 {
		c.BeginPending(PendingCall)
	}
	c.tasks.Send(fn, nil)
}

// Control queues the runtime's own fn ahead of ordinary tasks. It never overlaps another such task.
func (c *Context) Control(fn func()) { c.control.Send(fn, nil) }

// SetWaitContext makes ctx, in place of the task's context, end the calling task's waits.
func SetWaitContext(ctx context.Context) { currentFiber(nil).waitContext = ctx }

// SetCurrentMessage tells the calling task, which runs on c, what it has turned to, in case that panics.
func (c *Context) SetCurrentMessage(body, meta any) {
	f := currentFiber(c)
	f.task.body, f.task.meta = body, meta
}

// Call runs user code as a task of its own and waits for it, so that neither a panic nor Goexit can
// unwind the caller. Those are reported and returned.
func (c *Context) Call(fn func() error) error { return c.call(nil, fn) } //nolint:staticcheck // nil leaves the waits to c

// CallWithin is Call for a task whose waits end with bound, and not with c.
func (c *Context) CallWithin(bound context.Context, fn func() error) error { return c.call(bound, fn) }

func (c *Context) call(bound context.Context, fn func() error) error {
	k := &call{bound: bound, fn: fn}
	k.port.Open(c, k, Urgent|unsupervised)
	k.port.Send(nil, nil)
	if err := k.done.WaitIn(context.Background(), c); err != nil {
		return err
	}
	return k.err
}

type call struct {
	port  Port
	bound context.Context
	fn    func() error
	done  Signal
	err   error // written before done fires
}

func (k *call) Run(_, _ any) {
	currentFiber(k.port.owner).waitContext = k.bound
	k.err = k.fn()
	k.done.Fire()
}

func (k *call) Failed(_, _ any, err error) {
	k.err = err
	k.done.Fire()
}

// fork runs an overlapping task on a lane of its own, where it can be suspended like any other.
func (c *Context) fork(t Task) {
	work := &c.needExtras().work
	work.Add(1)
	forked := &struct {
		port Port
		box  Mailbox
	}{}
	forked.port.box, forked.port.lane = &forked.box, c.group.Workers.NewLane()
	forked.port.owner, forked.port.handler = c, forkHandler{t.port.handler, t.port, work}
	forked.port.traits = t.port.traits & Message
	forked.port.Send(t.body, t.meta)
}

type forkHandler struct {
	Handler
	origin *Port
	work   *Latch
}

func (h forkHandler) Run(body, meta any) {
	// Context.suspended belongs to another lane, so this task watches its context itself.
	f := currentFiber(nil)
	f.waitContext, f.finished = f.owner.public, h.work
	if h.origin.hold.Load() != 0 { // the instance crashed while this waited for a slot
		h.origin.Send(body, meta)
		return
	}
	h.Handler.Run(body, meta)
}

// BeginWork counts a blocking call, which the context waits for before its close hooks run.
// The caller calls Done on the result.
func (c *Context) BeginWork() *Latch {
	work := &c.needExtras().work
	work.Add(1)
	return work
}

// BeginBackground counts background work, and returns the context that tells it to end.
// The caller calls Done on the latch. It reports false if c is cancelled.
func (c *Context) BeginBackground() (context.Context, *Latch, bool) {
	x := c.needExtras()
	ctx := c.scopeUntil(&x.intake, c.public, EndIntake)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Reached(Cancel) {
		return nil, nil, false
	}
	x.background.Add(1)
	return ctx, &x.background, true
}

// Barrier counts a piece of work on passed until the tasks queued so far have begun.
func (c *Context) Barrier(passed *Latch) {
	passed.Add(1)
	port := new(Port)
	port.Open(c, funcHandler{}, Direct)
	port.Send(passed.Done, nil)
}

// Post queues fn as a task unless the context is cancelled. The lock puts it ahead of the close hooks.
func (c *Context) Post(fn func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Reached(Cancel) {
		return false
	}
	c.Enqueue(fn)
	return true
}

// ConsumeBudget counts a wait that needed no waiting against the calling task's turn, and lets other tasks run
// when that is spent. Without it a loop of such waits would keep its lane for ever.
func ConsumeBudget() {
	f := currentFiber(nil)
	if f == nil {
		return
	}
	if f.lane.turnLeft > 0 {
		f.lane.turnLeft--
		return
	}
	var turn struct {
		port Port
		came Signal
	}
	turn.port = Port{box: f.task.port.box, lane: f.lane, owner: f.owner, handler: funcHandler{}, traits: Direct}
	turn.port.Send(turn.came.Fire, nil)
	turn.came.WaitRegardless()
}
