package executor

import (
	"context"
	"runtime/pprof"
)

// Role names a kind of goroutine for the start hook and for profiles.
type Role struct {
	name   string
	labels context.Context
}

// NewRole returns a role whose goroutines carry the pprof label vertigo=name.
func NewRole(name string) Role {
	return Role{name, pprof.WithLabels(context.Background(), pprof.Labels("vertigo", name))}
}

// Name returns the role's name.
func (r Role) Name() string { return r.name }

// Labels returns the role's pprof labels.
func (r Role) Labels() context.Context { return r.labels }
