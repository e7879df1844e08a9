// Package vertigo is an actor runtime in the manner of Vert.x.
//
// A [Verticle] is an actor: its [Context] runs its tasks one at a time, on an event loop or a worker pool,
// so its state needs no lock. Package deploy starts verticles, package eventbus carries typed messages
// between them, and package actortest tests one alone.
//
// This package makes and closes a [Runtime], and re-exports what programs need of package context.
package vertigo

import (
	std "context"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/option"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// Runtime is a set of event loops and worker pools, an event bus, and the verticles deployed on them.
// Its methods may be called from any goroutine.
type Runtime struct {
	inner *core.Runtime
}

// New returns a runtime. The caller must Close it.
func New(opts ...Option) (*Runtime, error) {
	settings := defaults()
	if err := option.Apply(&settings, opts); err != nil {
		return nil, fmt.Errorf("vertigo: %w", err)
	}
	r := &Runtime{core.NewRuntime(settings, func(c *core.Context) std.Context { return (*Context)(c) })}
	storeErr := storeclient.Start(r.inner) // first, so that it is closed whatever else fails
	err := telemetry.Start(r.inner)
	if err == nil && settings.Cluster != nil {
		err = core.JoinCluster(r.inner)
	}
	err = errors.Join(storeErr, err)
	if err != nil {
		return nil, errors.Join(err, r.Close(std.Background()))
	}
	return r, nil
}

// Context returns the caller's current context if that is one of this runtime's, and else the runtime's own.
func (r *Runtime) Context() *Context { return (*Context)(r.inner.Here()) }

// NewContext returns a further event-loop context for outside code, placed as an instance is.
// It lasts as long as the runtime; for one that ends sooner, use deploy.Func.
func (r *Runtime) NewContext() *Context { return (*Context)(r.inner.NewOutsideContext()) }

// Bind returns ctx, with its deadline and values, made to lead to the runtime's own context.
// The result can be used to send and to deploy.
func (r *Runtime) Bind(ctx std.Context) std.Context { return r.inner.Root().Detached(ctx) }

// Close ends intake everywhere, lets the bus fall quiet, undeploys in reverse order of deployment, and
// waits for the runtime's goroutines. When ctx ends, or after 30 s if it has no deadline, the rest is
// cancelled and the error names what was stuck. The error of a verticle's Stop is logged, not returned.
//
// A second call waits for the first. Called from the runtime's own tasks or work, Close begins and returns.
func (r *Runtime) Close(ctx std.Context) error {
	if ctx == nil {
		return core.ErrNilContext
	}
	return r.inner.Close(ctx)
}
