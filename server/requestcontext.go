package server

import (
	"context"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// An httpRequest is its request's context. Few handlers ask for Done, so a standard context is made only then.

type requestKey struct{}

func (req *httpRequest) Done() <-chan struct{} {
	return req.scope.Get(func() (context.Context, context.CancelFunc) { return context.WithCancel(req.Context) }).Done()
}

func (req *httpRequest) Err() error {
	if req.scope.Peek() == nil && req.Context.Err() != nil {
		return req.Context.Err()
	}
	return req.scope.Err()
}

func (req *httpRequest) Value(key any) any {
	switch key.(type) {
	case core.Key:
		return req.owner.Load()
	case requestKey:
		return req
	case stopping.HolderKey:
		return req.Context.Value(connKey{})
	}
	if scope := req.scope.Peek(); scope != nil {
		return scope.Value(key)
	}
	return req.Context.Value(key)
}
