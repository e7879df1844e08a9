package core

import (
	"context"
	"errors"
	"net"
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
	// HoldRequest reports whether it has taken the request, to lose it or to let it arrive later.
	HoldRequest(EntityRequest) bool
	// AdmitHost returns why the context may not host a kind, or nil.
	AdmitHost(host *Context, kind string) error
	// Listed notes that the test has been shown something parked.
	Listed(Parked)
	// Listen is net.Listen on a network in memory.
	Listen(network, address string) (net.Listener, error)
}

// EntityRequest is a request on its way to an entity.
type EntityRequest struct {
	From              *Context
	Kind, Method, Key string
	Arrive            func()
}

// Parked names a delivery by its item or, with none, a workflow's run.
type Parked struct{ Kind, Key, Item string }

// NoteListed tells the test kit, if there is one, that p has been listed.
func (rt *Runtime) NoteListed(p Parked) {
	if rt.TestScheduler != nil {
		rt.TestScheduler.Listed(p)
	}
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
