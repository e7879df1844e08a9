// Package actor defines verticles and their supervision.
//
// Each instance of a verticle is a protoactor actor. Its Mailbox is its context's task queue, so bus
// messages, posted tasks and messages to its PID keep one order, and its Dispatcher is its loop or pool.
package actor

import (
	std "context"
	"errors"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
)

func init() { instance.New = newInstance }

// Verticle is an actor: state that one context's tasks use without locks.
type Verticle interface {
	// Start runs as the first task of a new context. It may wait, and its consumers and timers work meanwhile.
	// An error fails the deployment.
	Start(*context.Context) error
}

// Stopper is a verticle with something to do at the end. A Stop method of any other type fails the deployment.
type Stopper interface {
	// Stop runs as a task once the consumers have drained, unless Start failed or the instance is
	// restarting. It may send and wait with ctx, which ends by the stop's deadline.
	Stop(ctx std.Context) error
}

// Receiver is a verticle that takes messages sent to its PID, and the Terminated of what it watches.
// For any other verticle those messages are dead letters.
type Receiver interface {
	// Receive runs as a task, in order with the verticle's others. It may wait.
	Receive(protoactor.Context)
}

// PID returns the instance's address in protoactor. It stays the same across restarts.
// It is nil for a context outside any deployment.
func PID(ctx *context.Context) *protoactor.PID {
	if i, ok := (*core.Context)(ctx).Supervisor().(*instanceActor); ok {
		return i.actor.Self()
	}
	return nil
}

// System returns the actor system that the runtime's verticles live in.
func System(ctx *context.Context) *protoactor.ActorSystem {
	return engineService.Of((*core.Context)(ctx).Runtime()).system
}

// systemKey is the key of the system to join in core.Settings.Extensions.
type systemKey struct{}

// WithSystem is an option for vertigo.New that puts the runtime's verticles in the caller's actor system,
// beside its stock actors. Closing the runtime leaves that system running.
func WithSystem(system *protoactor.ActorSystem) core.Option {
	return func(s *core.Settings) error {
		if system == nil {
			return errors.New("the actor system is nil")
		}
		s.Extensions[systemKey{}] = system
		return nil
	}
}
