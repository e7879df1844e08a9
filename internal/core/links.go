package core

import (
	"context"
	"time"

	"github.com/vertigo/vertigo/internal/stats"
)

// These functions are how a package lends its siblings something without exporting it to users.
// Each is set once, while the package named is initialised.
var (
	// NewScheduler is lent by package scheduler.
	NewScheduler func(*Runtime) Scheduler
	// Public is lent by package context. It converts to the public type.
	Public func(*Context) context.Context
	// NewInstance is lent by package actor.
	NewInstance func(*Runtime, *Group, InstanceSpec) Instance
	// CheckVerticle is lent by package actor. It finds the mistakes that the compiler cannot.
	CheckVerticle func(verticle any) error
	// CheckPolicy is lent by package actor.
	CheckPolicy func(policy any) (Supervision, error)
	// DescribeOptions is lent by package deploy. It is given a []deploy.Option.
	DescribeOptions func(opts any) (Options, error)
	// FailureOf is lent by package deploy. It returns the failure that ended a *deploy.Deployment, if one did.
	FailureOf func(deployment any) error
)

// Options are a deployment's options as plain data.
type Options struct {
	Instances, PoolSize int
	Kind                Kind
	LoopGroup, Pool     string
	Config              []byte
	Supervision         Supervision
}

// Supervision is an actor.Policy as plain data. Directive has the values of the wire format.
type Supervision struct {
	Directive, MaxRestarts int
	Within                 time.Duration
}

// TokenKey is the context key under which a deployment is given its fencing token, a uint64.
type TokenKey struct{}

// Scheduler places contexts.
type Scheduler interface {
	// Loop returns the lane of a group's loop, or of the next loop in rotation if group is empty.
	Loop(group string) *Lane
	// Workers returns the users' pool.
	Workers() Workers
	// Hold returns a named pool and counts the caller as a holder. A limit of zero is the default.
	Hold(name string, size int, limit time.Duration) (Workers, error)
	// Close refuses further blocking work and lets the goroutines end once they are idle.
	Close()
}

// Workers is a worker pool.
type Workers interface {
	Name() string
	// NewLane returns a lane that borrows the pool's slots.
	NewLane() *Lane
	// Release undoes Scheduler.Hold. It does nothing to a pool with no name.
	Release()
}

// InstanceSpec describes an instance to spawn.
type InstanceSpec struct {
	Index int
	// Verticle is the first life's actor.Verticle, and Policy an actor.Policy. They are untyped because
	// those types are declared above this package.
	Verticle, Policy any
	Deployer         Deployer
}

// Deployer is the deployment that an instance belongs to. Its methods must not block.
type Deployer interface {
	// Produce returns the actor.Verticle for a new life.
	Produce() (any, error)
	// Started reports the end of the first Start. After an error the instance stops by itself.
	Started(err error)
	// Escalate passes a failure to the parent instance.
	Escalate(err error)
	// Ended reports that the instance is gone: why, unless it was told to, and what failed in stopping.
	Ended(cause, stopErr error)
}

// Instance is a verticle with its actor.
type Instance interface {
	Supervisor
	// Spawn queues the first Start.
	Spawn()
	// Life returns the current context.
	Life() *Context
	// Stop begins an orderly stop, or holds one that has begun to this order's deadline too.
	// With no order, the instance sets its own deadline.
	Stop(req *StopRequest)
	// AbortStart cancels the first Start if it is unfinished.
	AbortStart()
	// Doing names what the instance has not finished, or is empty once it has ended.
	Doing() string
	// Status may be called from any goroutine.
	Status() stats.Status
}

// ActorSystemKey is the key in Settings.Lent of the protoactor system to join.
type ActorSystemKey struct{}

// SingleValueKey marks a context whose deployments have one verticle value and no way to make another.
type SingleValueKey struct{}

type internalPoolKey struct{}

// OnInternalPool marks ctx so that scheduler.Workers gives the runtime's own pool.
func OnInternalPool(ctx context.Context) context.Context {
	return context.WithValue(ctx, internalPoolKey{}, true)
}

// WantsInternalPool reports whether ctx was marked by Housekeeping.
func WantsInternalPool(ctx context.Context) bool { return ctx.Value(internalPoolKey{}) != nil }
