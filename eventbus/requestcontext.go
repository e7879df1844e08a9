package eventbus

import (
	std "context"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/timer"
)

// requestContext is the part of a request that others may keep, and so is never reused. It is also the context
// of the request's handler. A standard context with a deadline costs a timer, so one is made only for Done.
type requestContext struct {
	state    atomic.Uint32
	deadline timer.Instant // the requester writes it before it sends
	handler  *endpoint     // the consumer's task writes it before the handler sees the message
	done     executor.Signal
	scope    atomic.Pointer[requestScope]
}

type requestScope struct {
	std.Context
	cancel std.CancelFunc
}

// cancelled reports whether a request in this state has no further use for its handler's work.
func cancelled(state uint32) bool {
	return state&abandoned != 0 || state&(answered|returned|expired) == answered|returned
}

func (c *requestContext) Deadline() (time.Time, bool) {
	return c.handler.owner.Runtime().Time(c.deadline), true
}

// Done stores the scope and then reads the state. Whoever changes the state then reads the scope, in release,
// so one of the two cancels it.
func (c *requestContext) Done() <-chan struct{} {
	if c.scope.Load() == nil {
		deadline, _ := c.Deadline()
		if c.state.Or(tracked)&expired != 0 {
			deadline = time.Time{} // the requester's context may have had an earlier one
		}
		ctx, cancel := std.WithDeadline(c.handler.owner.Public(), deadline)
		if !c.scope.CompareAndSwap(nil, &requestScope{ctx, cancel}) {
			cancel()
		}
	}
	return c.settledScope().Done()
}

// settledScope returns the scope, cancelled if it is due to be, or nil if there is none.
func (c *requestContext) settledScope() *requestScope {
	scope := c.scope.Load()
	if scope != nil && cancelled(c.state.Load()) {
		scope.cancel()
	}
	return scope
}

func (c *requestContext) Err() error {
	if c.scope.Load() == nil {
		if c.state.Load()&ended == 0 && !c.handler.owner.Reached(core.Cancel) {
			return nil
		}
		c.Done()
	}
	return c.settledScope().Err()
}

func (c *requestContext) Value(key any) any {
	if scope := c.scope.Load(); scope != nil {
		return scope.Value(key)
	}
	return c.handler.owner.Value(key)
}
