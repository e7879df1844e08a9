package executor

import (
	"context"
	"sync/atomic"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/container"
)

// fibers is global because goroutines are: a task of one runtime may wait on another runtime.
var fibers container.GoroutineMap[*Fiber]

// recent is a cache of fibers, by the low bits of their goroutine ids, because every send asks for its own.
// A slot is written only after a miss, and when its fiber ends.
var recent [1 << 14]atomic.Pointer[Fiber]

func slotOf(goroutine int64) *atomic.Pointer[Fiber] { return &recent[goroutine&int64(len(recent)-1)] }

func (f *Fiber) register() { fibers.Store(f.goroutine, &f.registered, f) }

func (f *Fiber) unregister() {
	fibers.Delete(f.goroutine)
	slotOf(f.goroutine).CompareAndSwap(f, nil)
}

// Current returns the fiber of the calling task, or nil if the caller is not a task.
func Current() *Fiber {
	if f := cachedFiber(); f != nil {
		return f
	}
	return lookUpFiber()
}

func cachedFiber() *Fiber {
	goroutine := goid.Get()
	if f := slotOf(goroutine).Load(); f != nil && f.goroutine == goroutine {
		return f
	}
	return nil
}

func lookUpFiber() *Fiber {
	f := fibers.Load(goid.Get())
	if f != nil {
		slotOf(f.goroutine).Store(f)
	}
	return f
}

// OwnerOf returns the owner of the task that a goroutine is in, or nil.
// That goroutine must be blocked, and the caller ordered after it.
func OwnerOf(goroutine int64) *Owner {
	f := fibers.Load(goroutine)
	if f != nil && f.task.port != nil {
		return f.owner
	}
	return nil
}

// JoinTrace makes the calling task, if the caller is one, part of the span in trace until leave. With nil it is
// part of none.
func JoinTrace(trace context.Context) (leave func()) {
	f := Current()
	if f == nil {
		return func() {}
	}
	outer := f.Trace
	f.Trace = trace
	return func() { f.Trace = outer }
}

// TaskTrace returns what the calling task gave to JoinTrace, or nil.
func TaskTrace() context.Context {
	if f := Current(); f != nil {
		return f.Trace
	}
	return nil
}

// The task that runs on a fiber calls the methods below. While it is suspended, whoever runs its mailbox's slice may read.

// Owner returns whose task it is.
func (f *Fiber) Owner() *Owner { return f.owner }

// Lane returns the lane that the task runs on.
func (f *Fiber) Lane() *Lane { return f.lane }

// IsControl reports whether the task is one of the runtime's own.
func (f *Fiber) IsControl() bool { return f.task.port.traits&Control == Control }

// WaitContext returns what SetWaitContext was given, or nil.
func (f *Fiber) WaitContext() context.Context { return f.waitContext }

// SetWaitContext makes ctx, in place of the owner's context, end the task's waits. Nil undoes that.
func (f *Fiber) SetWaitContext(ctx context.Context) { f.waitContext = ctx }

// SetCurrentMessage says which message the task has turned to, in case that panics.
func (f *Fiber) SetCurrentMessage(body, meta any) { f.task.body, f.task.meta = body, meta }

// Task returns the handler and the body of the task, and whether it is a Message.
func (f *Fiber) Task() (handler Handler, body any, isMessage bool) {
	return f.task.port.handler, f.task.body, f.task.port.traits&Message != 0
}
