package server

import (
	"context"

	"github.com/vertigo/vertigo/internal/core"
)

// A visit is its request's context. Few handlers ask for Done, so a standard context is made only then.

type visitScope struct {
	context.Context
	cancel context.CancelFunc
}

type visitKey struct{}

func (v *visit) Done() <-chan struct{} { return v.needScope().Done() }

func (v *visit) Err() error {
	if v.scope.Load() == nil && !v.cancelled.Load() {
		return v.Context.Err()
	}
	return v.needScope().Err()
}

func (v *visit) Value(key any) any {
	switch key.(type) {
	case core.Key:
		return v.owner.Load()
	case visitKey:
		return v
	}
	if scope := v.scope.Load(); scope != nil {
		return scope.Value(key)
	}
	return v.Context.Value(key)
}

// needScope and cancel each write their own field and then read the other's, so one of them cancels the scope.
func (v *visit) needScope() *visitScope {
	if v.scope.Load() == nil {
		ctx, cancel := context.WithCancel(v.Context)
		if !v.scope.CompareAndSwap(nil, &visitScope{ctx, cancel}) {
			cancel()
		}
	}
	scope := v.scope.Load()
	if v.cancelled.Load() {
		scope.cancel()
	}
	return scope
}

func (v *visit) cancel() {
	if v.cancelled.Store(true); v.scope.Load() != nil {
		v.needScope()
	}
}
