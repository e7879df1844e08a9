package instance

import (
	"context"

	"github.com/vertigo/vertigo/internal/core"
)

// Package deploy sets these as it is initialised, for package ha. Their arguments are deploy's own types.
var (
	// DescribeOptions applies a []deploy.Option.
	DescribeOptions func(opts any) (Options, error)
	// FailureOf returns the failure that ended a *deploy.Deployment, if one did.
	FailureOf func(deployment any) error
	// ReplaceNamed is deploy.Replace for a *deploy.Deployment, a verticle's name and a []deploy.Option. It returns
	// once the new instances have the traffic, and the caller must then call stopOld.
	ReplaceNamed func(ctx context.Context, deployment any, name string, opts any) (stopOld func() error, err error)
)

// Options are a deployment's options as plain data.
type Options struct {
	Instances, PoolSize int
	Kind                core.Kind
	LoopGroup, Pool     string
	Config              []byte
	Serial              bool
	Limits              core.Limits
	Policy              Policy
}

// TokenKey is the context key under which a deployment is given its fencing token, a uint64.
type TokenKey struct{}

// SingleValueKey marks a context whose deployments have one verticle value and no way to make another.
type SingleValueKey struct{}
