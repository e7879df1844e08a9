// Package deploy starts and stops verticles.
//
// A deployment is some instances of one verticle, each on a context of its own. One made with a context
// that derives from an instance is that instance's child, and is undeployed before it.
package deploy

import (
	std "context"
	"errors"
	"fmt"
	"reflect"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
)

// ErrUndeployed is the error of a call on a deployment that is stopping or has ended, and of a deployment
// that was stopped, with its parent or its runtime, before it had started.
var ErrUndeployed = errors.New("deploy: the deployment is stopping or has ended")

var errNilConstructor = errors.New("the constructor is nil")

// Verticle deploys the verticles that construct returns, and waits for every Start. It calls construct
// itself, once for each instance, and a restart calls it as a task of that instance.
//
// If a Start fails, the other instances are stopped and all close hooks have run before the error is
// returned. The end of ctx cancels an unfinished Start, and means nothing afterwards.
func Verticle[V actor.Verticle](ctx std.Context, construct func() V, opts ...Option) (*Deployment, error) {
	return deploy(ctx, sourceOf(construct), applying(opts))
}

// Func deploys a verticle that is only a Start function. Its state is that function's variables.
// It runs as the first task of each instance, and may wait.
func Func(ctx std.Context, start func(*context.Context) error, opts ...Option) (*Deployment, error) {
	if start == nil {
		return nil, errors.New("deploy: the start function is nil")
	}
	return deploy(ctx, source{
		name:   core.FuncName(start),
		create: func() (actor.Verticle, error) { return startFunc(start), nil },
	}, applying(opts))
}

type startFunc func(*context.Context) error

func (f startFunc) Start(ctx *context.Context) error { return f(ctx) }

// StopSelf begins to stop the instance that ctx belongs to, in the orderly way, and returns.
// A deployment ends with its last instance. Outside deployments it does nothing.
func StopSelf(ctx *context.Context) {
	if in, ok := (*core.Context)(ctx).Supervisor().(instance.Instance); ok {
		in.Stop(nil)
	}
}

// source makes a deployment's verticles.
type source struct {
	name   string // if empty, the type of the first verticle
	create func() (actor.Verticle, error)
}

func sourceOf[V actor.Verticle](construct func() V) source {
	return source{create: func() (actor.Verticle, error) {
		if construct == nil {
			return nil, errNilConstructor
		}
		return construct(), nil
	}}
}

func (s source) one() (actor.Verticle, error) {
	verticle, err := s.create()
	if err != nil {
		return nil, err
	}
	return verticle, instance.Check(verticle)
}

// several makes n verticles, no two of which share their state.
func (s source) several(rt *core.Runtime, n int) (verticles []actor.Verticle, err error) {
	rt.GuardHook(func() {
		seen := map[actor.Verticle]bool{}
		for range n {
			var verticle actor.Verticle
			if verticle, err = s.one(); err != nil {
				return
			}
			// Pointers to values of no size may be equal, and share nothing.
			if t := reflect.TypeOf(verticle); n > 1 && t.Kind() == reflect.Pointer && t.Elem().Size() > 0 {
				if seen[verticle] {
					err = fmt.Errorf("the constructor returned the same %T twice, and each instance needs its own", verticle)
					return
				}
				seen[verticle] = true
			}
			verticles = append(verticles, verticle)
		}
	}, func(panicked error) {
		if panicked != nil {
			err = fmt.Errorf("the constructor failed: %w", panicked)
		}
	})
	return verticles, err
}

func deploy(ctx std.Context, from source, configure instance.Configure) (*Deployment, error) {
	caller, err := core.From(ctx)
	if err != nil {
		return nil, err
	}
	if err := caller.Admits(ctx); err != nil {
		return nil, fmt.Errorf("deploy: %w", err)
	}
	d := newDeployment(caller)
	g, err := d.newGeneration(ctx, from, instance.Defaults, configure)
	if err != nil {
		return nil, fmt.Errorf("deploy: %w", err)
	}
	if err := d.manager.admit(d, g); err != nil {
		g.release()
		return nil, fmt.Errorf("deploy: %w", err)
	}
	if err := g.start(ctx, d.manager.list); err != nil {
		return nil, fmt.Errorf("deploy: %w", err)
	}
	return d, nil
}
