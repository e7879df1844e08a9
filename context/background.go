package context

import (
	std "context"
	"errors"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

var backgroundRole = executor.NewRole("background")

// Spawn runs fn as a task that the instance owns: it may use the verticle's state and wait.
// When the instance begins to stop, fn's context is cancelled and fn is waited for. An error,
// other than that cancellation, is treated as a panic. On a closed context fn does not run, and that is logged.
func (c *Context) Spawn(fn func(std.Context) error) {
	c.background(fn, c.inner().Enqueue, func(err error) { c.inner().Fail(err, nil) })
}

// Go is Spawn on a plain goroutine: fn may block, and must leave the verticle's state alone.
func (c *Context) Go(fn func(std.Context) error) {
	c.background(fn, func(run func()) {
		c.inner().Runtime().Go(backgroundRole, func() {
			core.Enter(c.inner())
			defer core.Leave()
			run()
		})
	}, c.inner().FailLater)
}

func (c *Context) background(fn func(std.Context) error, start func(func()), fail func(error)) {
	if fn == nil {
		panic("vertigo: the background function is nil")
	}
	ctx, running, ok := c.inner().BeginBackground()
	if !ok {
		c.Logger().Warn("background work was not started", "error", ErrClosed)
		return
	}
	start(func() {
		var err error
		if f := executor.Current(); f != nil {
			f.LeaveSerial() // it may last as long as the instance
			f.Name = backgroundName(fn)
			defer func() { f.Name = nil }()
		}
		defer core.DoBackground(ctx)()
		core.Guard(func() { err = fn(ctx) }, func(panicked error) {
			defer running.Done()
			toldToEnd := ctx.Err() != nil && errors.Is(err, std.Canceled)
			switch {
			case panicked != nil:
				fail(panicked)
			case err != nil && !toldToEnd:
				fail(err)
			}
		})
	})
}

type backgroundName func(std.Context) error

func (n backgroundName) String() string { return "the background work " + core.FuncName(n) }
