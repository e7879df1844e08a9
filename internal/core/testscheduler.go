package core

import (
	"context"
	"errors"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
)

// TestScheduler is the test kit's control of a runtime. Whatever the runtime would set running, it runs in an
// order of its own choosing, one step at a time.
type TestScheduler interface {
	// Go starts run on a new goroutine when it chooses to. If that drives a lane, it runs one task.
	Go(lane *executor.Lane, run func())
	// Callback returns fn, made to wait until it is chosen each time that it is called.
	Callback(fn func()) func()
	// Yield lets others run first. The caller holds none of the runtime's locks.
	Yield()
	// EntityCall and EntityTurn are to entities what interceptors are to the bus. The first may yield.
	EntityCall(how, address string, body any) error
	EntityTurn(address string, body any) error
}

// ErrDropped is what the test kit's interceptor returns to lose a message as a network would.
var ErrDropped = errors.New("vertigo: the message was dropped on purpose")

// Yield marks a place where the calling goroutine races with others.
func (rt *Runtime) Yield() {
	if rt.TestScheduler != nil {
		rt.TestScheduler.Yield()
	}
}

// AfterDone is context.AfterFunc.
func (rt *Runtime) AfterDone(ctx context.Context, fn func()) (stop func() bool) {
	return context.AfterFunc(ctx, rt.callback(fn))
}

// AfterFunc is time.AfterFunc.
func (rt *Runtime) AfterFunc(d time.Duration, fn func()) *time.Timer {
	return time.AfterFunc(d, rt.callback(fn))
}

func (rt *Runtime) callback(fn func()) func() {
	if rt.TestScheduler != nil {
		return rt.TestScheduler.Callback(fn)
	}
	return fn
}
