// Package lazyctx puts off making a cancellable context until somebody asks for its Done channel.
package lazyctx

import (
	"context"
	"sync/atomic"
)

// Scope is a standard context that may not exist yet. The zero value is neither made nor cancelled.
//
// It changes only by compare-and-swap: from nil to made or to cancelledEarly, and from that to made. So either
// Cancel finds the context, or whoever makes the context finds the cancellation.
type Scope struct {
	state atomic.Pointer[made]
}

type made struct {
	ctx    context.Context
	cancel context.CancelFunc
}

var cancelledEarly = new(made)

// Peek returns the context, or nil if it has not been made.
func (s *Scope) Peek() context.Context {
	if m := s.state.Load(); m != nil {
		return m.ctx
	}
	return nil
}

// Get returns the context, calling create if there is none. Of those that race, one is kept.
func (s *Scope) Get(create func() (context.Context, context.CancelFunc)) context.Context {
	if ctx := s.Peek(); ctx != nil {
		return ctx
	}
	m := new(made)
	m.ctx, m.cancel = create()
	if s.state.CompareAndSwap(nil, m) {
		return m.ctx
	}
	m.cancel() // the scope is cancelled, or has another context
	s.state.CompareAndSwap(cancelledEarly, m)
	return s.Peek()
}

// Cancel cancels the context, now or as it is made.
func (s *Scope) Cancel() {
	if !s.state.CompareAndSwap(nil, cancelledEarly) {
		if m := s.state.Load(); m != cancelledEarly {
			m.cancel()
		}
	}
}

// Err is the context's Err, without making it. Until it is made, it knows nothing of its parent.
func (s *Scope) Err() error {
	switch m := s.state.Load(); m {
	case nil:
		return nil
	case cancelledEarly:
		return context.Canceled
	default:
		return m.ctx.Err()
	}
}
