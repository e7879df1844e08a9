// Package context is the place where a verticle's code runs: its mailbox, timers, data and close hooks.
//
// The root package re-exports what most programs need of it, so that its name does not clash with the
// standard library's.
package context

import (
	std "context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	_ "github.com/vertigo/vertigo/scheduler" // it runs every context
)

// Context runs tasks one at a time, in order, and owns what is created with it. It is also a standard
// context, cancelled when its instance ends. Its methods may be called from any goroutine.
//
// A task may wait, as with [Sleep], which suspends only that task. One that blocks, as with time.Sleep, holds up the
// other tasks of its context; if that is pinned or in a loop group, it holds up its loop too.
type Context core.Context

func (c *Context) inner() *core.Context { return (*core.Context)(c) }

// Kind says where a context's tasks run.
type Kind uint8

const (
	// EventLoop contexts take turns on the runtime's loops.
	EventLoop = Kind(core.EventLoop)
	// Worker contexts run on a worker pool, one task at a time. Their tasks may block.
	Worker = Kind(core.Worker)
	// MultiThreadedWorker contexts run their tasks on a worker pool in parallel, in no order.
	MultiThreadedWorker = Kind(core.MultiThreadedWorker)
)

// String names the kind.
func (k Kind) String() string {
	switch k {
	case EventLoop:
		return "event loop"
	case Worker:
		return "worker"
	case MultiThreadedWorker:
		return "multi-threaded worker"
	}
	return fmt.Sprintf("Kind(%d)", uint8(k))
}

var (
	// ErrClosed is the error of a call on a context or runtime that has ended.
	// It wraps the standard context.Canceled.
	ErrClosed = core.ErrClosed
	// ErrUnbound is the error of a call whose context derives from no *Context and was not bound to a runtime.
	ErrUnbound = core.ErrUnbound
)

// PanicError is a panic, or a call of runtime.Goexit, in user code. Its Value is what was passed to
// panic, nil for Goexit, and its Stack is the stack at that moment. Its text has both.
type PanicError = core.PanicError

// Current returns the context that the caller is a task of, or does blocking or background work for.
// It returns nil in outside code.
func Current() *Context { return (*Context)(core.Current()) }

// FromContext returns the context that ctx derives from, or nil.
func FromContext(ctx std.Context) *Context {
	c, _ := core.From(ctx)
	return (*Context)(c)
}

// OnLoop reports whether the caller is a task on an event loop.
func OnLoop() bool { return core.OnLoop() }

// OnWorker reports whether the caller is a task or a blocking function on a worker pool.
func OnWorker() bool { return core.OnWorker() }

// Deadline reports that the context has none.
func (c *Context) Deadline() (deadline time.Time, ok bool) { return time.Time{}, false }

// Done returns a channel that is closed when the instance ends, after its Stop.
func (c *Context) Done() <-chan struct{} { return c.inner().Done() }

// Err returns the standard context.Canceled once Done is closed.
func (c *Context) Err() error { return c.inner().Err() }

// Value implements the standard interface. It does not see what Put stores.
func (c *Context) Value(key any) any { return c.inner().Value(key) }

// String names the context's verticle and deployment.
func (c *Context) String() string { return c.inner().String() }

// Kind returns where the context's tasks run.
func (c *Context) Kind() Kind { return Kind(c.inner().Group().Kind) }

// DeploymentID returns the id of the context's deployment. It is empty outside deployments.
func (c *Context) DeploymentID() string { return c.inner().Group().ID }

// Instance returns this instance's index, from zero, and how many its deployment has.
// Both are zero outside deployments.
func (c *Context) Instance() (index, count int) { return c.inner().Index(), c.inner().Group().Count }

// Args returns a copy of the process's arguments, without the program's name, or what WithArgs set.
func (c *Context) Args() []string { return slices.Clone(c.inner().Runtime().Args) }

// Logger returns the runtime's logger, with attributes that name this instance.
func (c *Context) Logger() *slog.Logger { return c.inner().Logger() }

// Put stores a value under a key, which must be comparable.
func (c *Context) Put(key, value any) { c.inner().Values().Store(key, value) }

// Get returns what Put stored.
func (c *Context) Get(key any) (value any, ok bool) { return c.inner().Values().Load(key) }

// Remove deletes a key and reports whether it was there.
func (c *Context) Remove(key any) bool {
	_, was := c.inner().Values().LoadAndDelete(key)
	return was
}

// OnPanic sets the handler for this context's panics, each a *PanicError, and for its failed background
// work. It runs as a task, before the supervision policy applies.
// Nil passes them to the runtime again.
func (c *Context) OnPanic(handler func(error)) { c.inner().SetPanicHandler(handler) }

// InTask reports whether the caller is a task of this context.
func (c *Context) InTask() bool { return c.inner().InTask() }

// MustBeInTask panics unless InTask. Put it in methods that touch a verticle's state.
// vertigo.WithoutTaskChecks turns it off.
func (c *Context) MustBeInTask() {
	if !c.inner().Runtime().NoTaskChecks && !c.InTask() {
		panic(fmt.Sprintf("vertigo: this code must run as a task of %v: get there with Post or Execute", c))
	}
}

// Post queues fn as a task. It never runs fn itself, and tasks from one caller keep their order.
func (c *Context) Post(fn func()) error {
	if err := c.accepts(fn); err != nil {
		return err
	}
	if !c.inner().Post(fn) {
		return ErrClosed
	}
	c.inner().NoteLongQueue()
	return nil
}

// Execute calls fn at once if the caller is a task of this context, and otherwise posts it.
func (c *Context) Execute(fn func()) error {
	if c == nil || !c.InTask() {
		return c.Post(fn)
	}
	if err := c.accepts(fn); err != nil {
		return err
	}
	fn()
	return nil
}

func (c *Context) accepts(fn func()) error {
	switch {
	case c == nil:
		return core.ErrNilContext
	case fn == nil:
		return errors.New("vertigo: the task is nil")
	case c.inner().Reached(core.Cancel):
		return ErrClosed
	}
	return nil
}
