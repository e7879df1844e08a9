// Package instance is the contract between the packages that run, deploy and fail over a verticle's instances.
package instance

import (
	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// New returns an instance that has yet to be spawned. Package actor sets it as it is initialised.
var New func(*core.Runtime, *core.Group, Spec) Instance

// Verticle has the method of actor.Verticle.
type Verticle interface {
	Start(*context.Context) error
}

// Spec describes an instance to spawn.
type Spec struct {
	Index    int
	Verticle Verticle // of the first life
	Policy   Policy
	Deployer Deployer
}

// Deployer is the deployment that an instance belongs to. Its methods must not block.
type Deployer interface {
	// Produce returns the verticle for a new life.
	Produce() (Verticle, error)
	// Started reports the end of the first Start. After an error the instance stops by itself.
	Started(err error)
	// Escalate passes a failure to the parent instance.
	Escalate(err error)
	// Ended reports that the instance is gone: why, unless it was told to, and what failed in stopping.
	Ended(cause, stopErr error)
}

// Instance is a verticle with its actor.
type Instance interface {
	core.Supervisor
	core.Observable
	// Spawn queues the first Start.
	Spawn()
	// Stop begins an orderly stop, or holds one that has begun to this request's deadline too.
	// With no request, the instance sets its own deadline.
	Stop(req *stopping.Request)
	// AbortStart cancels the first Start if it is unfinished.
	AbortStart()
	// Doing names what the instance has not finished, or is empty once it has ended.
	Doing() string
}
