package executor

import (
	"context"

	"github.com/petermattis/goid"
	"github.com/puzpuzpuz/xsync/v4"
)

// fibers is global because goroutines are: a task of one runtime may wait on another runtime.
var fibers = xsync.NewMap[int64, *Fiber]()

// Current returns the fiber of the calling task, or nil if the caller is not a task.
func Current() *Fiber {
	f, _ := fibers.Load(goid.Get())
	return f
}

// CurrentIn is Current for a caller that is probably a task of likely, which saves the look-up.
func CurrentIn(likely *Owner) *Fiber {
	if likely != nil && likely.lane.holder.Load() == goid.Get() {
		return likely.lane.fiber
	}
	return Current()
}

// OwnerOf returns the owner of the task that a goroutine is in, or nil.
// That goroutine must be blocked, and the caller ordered after it.
func OwnerOf(goroutine int64) *Owner {
	if f, _ := fibers.Load(goroutine); f != nil && f.task.port != nil {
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

// Only the task that runs on a fiber calls the methods below.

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

// SetPending has Host.EndPending called when the task first waits, or at EndPending.
func (f *Fiber) SetPending() { f.pending = true }

// EndPending calls Host.EndPending if that is still due.
func (f *Fiber) EndPending() {
	if f.pending {
		f.pending = false
		f.owner.host.EndPending()
	}
}
