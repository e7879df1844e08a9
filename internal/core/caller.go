package core

import (
	"context"
	"runtime"

	"github.com/petermattis/goid"
	"github.com/puzpuzpuz/xsync/v4"
)

// caller is what a goroutine is to the runtime: a fiber, or a plain goroutine working for a context.
type caller struct {
	fiber    *fiber
	rt       *Runtime
	owner    *Context
	onWorker bool
	work     context.Context
}

// callers is global because goroutines are: a task of one runtime may wait on another runtime.
var callers = xsync.NewMap[int64, caller]()

func currentCaller() caller {
	c, _ := callers.Load(goid.Get())
	return c
}

// currentFiber returns the caller's fiber, or nil. A likely context, which may be nil, saves the look-up.
func currentFiber(likely *Context) *fiber {
	if likely != nil {
		if lane := likely.tasks.lane; lane.holder.Load() == goid.Get() {
			return lane.fiber
		}
	}
	return currentCaller().fiber
}

// Current returns the context that the caller is a task of or works for, or nil in outside code.
func Current() *Context {
	c := currentCaller()
	if c.fiber != nil {
		return c.fiber.owner
	}
	return c.owner
}

// WorkingFor returns the context that a plain goroutine was marked with by Enter, or nil.
func WorkingFor(goroutine int64) *Context {
	c, _ := callers.Load(goroutine)
	return c.owner
}

// InAnyTask reports whether the caller is a task.
func InAnyTask() bool { return currentCaller().fiber != nil }

// OnLoop reports whether the caller is a task on an event loop.
func OnLoop() bool {
	f := currentCaller().fiber
	return f != nil && !f.lane.config.OnPool
}

// OnWorker reports whether the caller holds a slot of a worker pool.
func OnWorker() bool {
	c := currentCaller()
	return c.onWorker || c.fiber != nil && c.fiber.lane.config.OnPool
}

// InTask reports whether the caller is a task of c.
func (c *Context) InTask() bool {
	f := currentFiber(c)
	return f != nil && f.owner == c
}

// Enter marks the calling plain goroutine as working for owner until Leave.
func Enter(owner *Context, onWorker bool) {
	callers.Store(goid.Get(), caller{owner: owner, onWorker: onWorker})
}

// Leave undoes Enter.
func Leave() { callers.Delete(goid.Get()) }

// AllStacks dumps every goroutine, up to 64 MiB of them. It is Go's only way to see the stack of another.
func AllStacks() []byte {
	for size := 1 << 18; ; size *= 4 {
		buf := make([]byte, size)
		if n := runtime.Stack(buf, true); n < size || size >= 64<<20 {
			return buf[:n]
		}
	}
}

// DoBackground marks the caller, a task or a goroutine that has entered, as background work until undo.
func DoBackground(work context.Context) (undo func()) {
	c := currentCaller()
	if c.fiber != nil {
		c.fiber.work = work
		return func() { c.fiber.work = nil }
	}
	c.work = work
	callers.Store(goid.Get(), c)
	return func() {}
}

// JoinTrace makes the calling task, if the caller is one, part of the span in trace until leave. With nil it is
// part of none. A suspended task keeps its fiber, so no other task ever sees it.
func JoinTrace(trace context.Context) (leave func()) {
	f := currentCaller().fiber
	if f == nil {
		return func() {}
	}
	outer := f.trace
	f.trace = trace
	return func() { f.trace = outer }
}

// TaskTrace returns what the calling task gave to JoinTrace, or nil.
func TaskTrace() context.Context {
	if f := currentCaller().fiber; f != nil {
		return f.trace
	}
	return nil
}

// WaitLimit returns the context for a wait that is given none, such as a read: that of the caller's
// background work, or else one that never ends. It reports whether blocking the goroutine would do as well.
func WaitLimit() (limit context.Context, mayBlock bool) {
	c := currentCaller()
	if limit = c.work; c.fiber != nil {
		limit = c.fiber.work
	}
	if limit == nil {
		return context.Background(), c.fiber == nil
	}
	return limit, false
}

// InOrdinaryTask is InTask, but false in the runtime's own tasks, which user code must not hold up or unwind.
func (c *Context) InOrdinaryTask() bool {
	f := currentFiber(c)
	return f != nil && f.owner == c && !f.isControl()
}

func (f *fiber) isControl() bool { return f.task.port.traits&(Urgent|Direct) == Urgent|Direct }

// IsCaller reports whether the caller is a task of rt or does work for it.
func (rt *Runtime) IsCaller() bool {
	c := Current()
	return c != nil && c.rt == rt || currentCaller().rt == rt
}

// Enter marks the calling plain goroutine as the runtime's, working for no context, until Leave.
func (rt *Runtime) Enter(onWorker bool) {
	callers.Store(goid.Get(), caller{rt: rt, onWorker: onWorker})
}
