package server

import (
	"context"

	"github.com/vertigo/vertigo/internal/core"
)

// An httpRequest is its request's context. Few handlers ask for Done, so a standard context is made only then.

type requestScope struct {
	context.Context
	cancel context.CancelFunc
}

type requestKey struct{}

func (req *httpRequest) Done() <-chan struct{} { return req.needScope().Done() }

func (req *httpRequest) Err() error {
	if req.scope.Load() == nil && !req.cancelled.Load() {
		return req.Context.Err()
	}
	return req.needScope().Err()
}

func (req *httpRequest) Value(key any) any {
	switch key.(type) {
	case core.Key:
		return req.owner.Load()
	case requestKey:
		return req
	}
	if scope := req.scope.Load(); scope != nil {
		return scope.Value(key)
	}
	return req.Context.Value(key)
}

// needScope and cancel each write their own field and then read the other's, so one of them cancels the scope.
func (req *httpRequest) needScope() *requestScope {
	if req.scope.Load() == nil {
		ctx, cancel := context.WithCancel(req.Context)
		if !req.scope.CompareAndSwap(nil, &requestScope{ctx, cancel}) {
			cancel()
		}
	}
	scope := req.scope.Load()
	if req.cancelled.Load() {
		scope.cancel()
	}
	return scope
}

func (req *httpRequest) cancel() {
	if req.cancelled.Store(true); req.scope.Load() != nil {
		req.needScope()
	}
}
