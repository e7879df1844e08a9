package vertigo

import (
	std "context"
	"time"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/context"
)

type (
	// Verticle is an actor. See [actor.Verticle].
	Verticle = actor.Verticle
	// Context is where a verticle's tasks run. See [context.Context].
	Context = context.Context
	// Kind says where a context's tasks run.
	Kind = context.Kind
	// Timer is a call scheduled with After or Every.
	Timer = context.Timer
	// PanicError is a panic in user code, with its stack.
	PanicError = context.PanicError
)

// The kinds of context.
const (
	EventLoop           = context.EventLoop
	Worker              = context.Worker
	MultiThreadedWorker = context.MultiThreadedWorker
)

var (
	// ErrClosed is the error of a call on a context or runtime that has ended.
	ErrClosed = context.ErrClosed
	// ErrUnbound is the error of a call whose context leads to no runtime. See [Runtime.Bind].
	ErrUnbound = context.ErrUnbound
)

// Current returns the context that the caller is a task of or works for, or nil in outside code.
func Current() *Context { return context.Current() }

// FromContext returns the context that ctx derives from, or nil.
func FromContext(ctx std.Context) *Context { return context.FromContext(ctx) }

// OnLoop reports whether the caller is a task on an event loop.
func OnLoop() bool { return context.OnLoop() }

// OnWorker reports whether the caller is a task or a blocking function on a worker pool.
func OnWorker() bool { return context.OnWorker() }

// Sleep waits for d, or until ctx ends. In a task it suspends only that task; anywhere else it blocks the goroutine.
func Sleep(ctx std.Context, d time.Duration) error { return context.Sleep(ctx, d) }
