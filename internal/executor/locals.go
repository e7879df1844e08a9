package executor

import (
	"context"
	"fmt"
)

// Locals are what the packages above keep for the running task. A suspended task keeps its fiber, so no other
// task sees them. Whoever sets one clears it, but for Exit.
type Locals struct {
	Work  context.Context // of the background work that the task is, if any
	Trace context.Context // has the span that the task is part of, if any
	Name  fmt.Stringer    // of the task, for people, if its port and body do not tell
	Exit  error           // set once runtime.Goexit is ending the fiber

	// Watcher, if set, is told before each wait.
	Watcher interface{ BeforeWait() }

	// With either of these set, Host.Suspending is called before each wait.
	IsTimerCall, IsPending bool
	WaitsFor               WaitKind
	CountedOn              *Latch
}

// WaitKind is what a task waits for, where that matters to a stop.
type WaitKind uint8

// The kinds of wait.
const (
	// ForResult is any wait that something outside the instance ends, or its timeout.
	ForResult WaitKind = iota
	ForTime
	ForChannel
	ForPromise
)

// MarkWait sets WaitsFor in the calling task, if the caller is one, and returns its fiber for UnmarkWait.
func MarkWait(kind WaitKind) *Fiber {
	f := Current()
	if f != nil {
		f.WaitsFor = kind
		if kind >= ForChannel {
			f.Owner().awaitingTasks.Add(1)
		}
	}
	return f
}

// UnmarkWait does nothing to nil.
func (f *Fiber) UnmarkWait() {
	if f != nil {
		if f.WaitsFor >= ForChannel {
			f.Owner().awaitingTasks.Add(-1)
		}
		f.WaitsFor = ForResult
	}
}

// AwaitsOwnTasks reports whether a task waits for a channel or a promise, which another task may be about to serve.
func (o *Owner) AwaitsOwnTasks() bool { return o.awaitingTasks.Load() > 0 }
