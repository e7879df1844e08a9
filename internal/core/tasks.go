package core

import (
	"context"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/pending"
	"github.com/vertigo/vertigo/internal/stopping"
)

type postHandler Context

func (h *postHandler) Run(body, meta any) {
	if joined, _ := meta.(*executor.Activity); joined != nil {
		executor.Current().Adopt(joined)
	}
	h.posted.Add(-1)
	if h.group.Kind == MultiThreadedWorker {
		f := executor.Current()
		f.IsPending = true
		defer (*Context)(h).endParallelTask(f)
	}
	if meta != nil || !h.rt.Killed.Load() { // Enqueue gives an *Activity, if only a nil one
		body.(func())()
	}
}

// endParallelTask ends the pending work that a multi-threaded worker's posted task is until it first waits or ends.
func (c *Context) endParallelTask(f *executor.Fiber) {
	if f.IsPending {
		f.IsPending = false
		c.EndPending(pending.Call, nil)
	}
}

func (*postHandler) Failed(_, _ any, _ error) {}

// Enqueue queues fn as a task, even if the context is closed.
func (c *Context) Enqueue(fn func()) { c.EnqueueIn(nil, fn) }

// EnqueueIn is Enqueue for a task that joins an activity, if that is not nil and still goes on.
func (c *Context) EnqueueIn(activity *executor.Activity, fn func()) {
	if c.group.Kind == MultiThreadedWorker || !activity.Join() {
		activity = nil
	}
	c.enqueue(fn, activity)
}

func (c *Context) enqueue(fn func(), meta any) {
	// A barrier does not wait for a task that runs on a lane of its own, so until that ends or waits it is pending work.
	c.posted.Add(1)
	if c.group.Kind == MultiThreadedWorker {
		c.BeginPending(pending.Call, nil, nil)
	}
	c.tasks.Send(fn, meta)
}

// EnqueueAndRun is Enqueue through executor.Port.SendAndRun. The context is not a multi-threaded worker.
func (c *Context) EnqueueAndRun(fn func()) {
	c.posted.Add(1)
	c.tasks.SendAndRun(fn, (*executor.Activity)(nil)) // as Enqueue does, so that a killed runtime still runs it
}

// Control queues the runtime's own fn ahead of ordinary tasks. It never overlaps another such task.
func (c *Context) Control(fn func()) { c.owner.Send(executor.Control, fn) }

// Call runs user code as a task of its own and waits for it, so that neither a panic nor Goexit can
// unwind the caller. Those are reported and returned.
func (c *Context) Call(fn func() error) error { return c.call(nil, fn) } //nolint:staticcheck // nil leaves the waits to c

// CallInStop is Call for a step of a stop, whose context and waits end with that step and not with c.
// If it runs past that, it is named as what.
func (c *Context) CallInStop(req *stopping.Request, what string, fn func(context.Context) error) (err error) {
	step, end := req.UserStep()
	defer end()
	if step.Overruns(func(limit context.Context) error {
		ctx := c.Detached(limit)
		err = c.call(ctx, func() error { return fn(ctx) })
		return nil
	}) {
		step.Stuck(c, what)
	}
	return err
}

func (c *Context) call(waitContext context.Context, fn func() error) error {
	k := &call{waitContext: waitContext, fn: fn, err: ErrClosed}
	c.OpenPort(&k.port, k, executor.Urgent|executor.Unsupervised)
	k.port.Send(nil, nil)
	if err := k.done.Wait(context.Background()); err != nil {
		return err
	}
	return k.err
}

type call struct {
	port        executor.Port
	waitContext context.Context
	fn          func() error
	done        executor.Signal
	err         error // written before done fires
}

func (k *call) Run(_, _ any) {
	executor.Current().SetWaitContext(k.waitContext)
	if !Current().rt.Killed.Load() {
		k.err = k.fn()
	}
	k.done.Fire()
}

func (k *call) Failed(_, _ any, err error) {
	k.err = err
	k.done.Fire()
}

// Barrier counts a piece of work on passed until the tasks queued so far have begun.
func (c *Context) Barrier(passed *executor.Latch) {
	passed.Add(1)
	c.owner.Send(c.withSerial(executor.Direct|executor.Barrier), passed.Done)
}

// Post queues fn as a task unless the context is cancelled. The lock puts it ahead of the close hooks.
func (c *Context) Post(fn func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.Reached(Cancel) {
		c.enqueue(fn, nil)
	}
	return !c.Reached(Cancel)
}

// Posted returns how many tasks from Enqueue have not begun.
func (c *Context) Posted() int { return int(c.posted.Load()) }
