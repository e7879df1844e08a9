package core

import (
	"context"
	"sync/atomic"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

// Helper is the mark of a plain goroutine that works for a runtime, and perhaps for one of its contexts.
type Helper struct {
	rt       *Runtime
	onWorker bool
	owner    atomic.Pointer[Context]
	work     context.Context // the goroutine owns it
	queue    any             // the goroutine owns it too
	entry    container.GoroutineEntry[*Helper]
}

// helpers are by goroutine id.
var helpers container.GoroutineMap[*Helper]

// outsider stands for any goroutine that has no mark. It never changes.
var outsider Helper

func currentHelper() *Helper {
	h := helpers.Load(goid.Get())
	if h != nil {
		return h
	}
	return &outsider
}

// Enter marks the calling plain goroutine with h until Leave.
func (h *Helper) Enter(rt *Runtime, onWorker bool) {
	h.rt, h.onWorker = rt, onWorker
	helpers.Store(goid.Get(), &h.entry, h)
}

// Owner returns the context that the goroutine works for, or nil.
func (h *Helper) Owner() *Context { return h.owner.Load() }

// SetQueue says which scheduler.Queue, if any, waits for the goroutine. Only that goroutine calls it.
func (h *Helper) SetQueue(queue any) { h.queue = queue }

// CurrentQueue returns what the caller has given to SetQueue, or nil.
func CurrentQueue() any {
	if executor.Current() != nil {
		return nil
	}
	return currentHelper().queue
}

// Enter marks the calling plain goroutine as working for owner until Leave.
func Enter(owner *Context) {
	h := currentHelper()
	if h == &outsider {
		h = new(Helper)
		h.Enter(owner.rt, false)
	}
	h.owner.Store(owner)
}

// Leave undoes Enter.
func Leave() { helpers.Delete(goid.Get()) }

// WorkingFor returns the context that a plain goroutine was marked with by Enter, or nil.
func WorkingFor(goroutine int64) *Context {
	h := helpers.Load(goroutine)
	if h != nil {
		return h.Owner()
	}
	return nil
}

// Current returns the context that the caller is a task of or works for, or nil in outside code.
func Current() *Context {
	if f := executor.Current(); f != nil {
		return ContextOf(f.Owner())
	}
	return currentHelper().Owner()
}

// IsCaller reports whether the caller is a task of rt or does work for it.
func (rt *Runtime) IsCaller() bool {
	c := Current()
	return c != nil && c.rt == rt || currentHelper().rt == rt
}

// OnLoop reports whether the caller is a task on an event loop.
func OnLoop() bool {
	f := executor.Current()
	return f != nil && !f.Lane().Config().OnPool
}

// OnWorker reports whether the caller holds a slot of a worker pool.
func OnWorker() bool {
	if f := executor.Current(); f != nil {
		return f.Lane().Config().OnPool
	}
	return currentHelper().onWorker
}

// InTask reports whether the caller is a task of c.
func (c *Context) InTask() bool {
	f := executor.Current()
	return f != nil && f.Owner() == &c.owner
}

// InOrdinaryTask is InTask, but false in the runtime's own tasks, which user code must not hold up or unwind.
func (c *Context) InOrdinaryTask() bool {
	f := executor.Current()
	return f != nil && f.Owner() == &c.owner && !f.IsControl()
}

// DoBackground marks the caller, a task or a goroutine that has entered, as background work until undo.
func DoBackground(work context.Context) (undo func()) {
	if f := executor.Current(); f != nil {
		f.Work = work
		return func() { f.Work = nil }
	}
	currentHelper().work = work
	return func() {}
}

// WaitLimit returns the context for a wait that is given none, such as a read: that of the caller's
// background work, or else one that never ends. It reports whether blocking the goroutine would do as well.
func WaitLimit() (limit context.Context, mayBlock bool) {
	f := executor.Current()
	if f != nil {
		limit = f.Work
	} else {
		limit = currentHelper().work
	}
	if limit == nil {
		return context.Background(), f == nil
	}
	return limit, false
}
