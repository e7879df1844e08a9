package eventbus

import (
	std "context"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/lazyctx"
	"github.com/vertigo/vertigo/internal/reply"
)

// requestContext is the part of a request that others may keep, and so is never reused. It is also the context
// of the request's handler. A standard context with a deadline costs a timer, so one is made only for Done.
type requestContext struct {
	race    reply.Race
	handler *endpoint // the consumer's task writes it before the handler sees the message
	scope   lazyctx.Scope
}

// cancelled reports whether a request in this state has no further use for its handler's work.
func cancelled(state uint32) bool {
	return state&abandoned != 0 || state&(answered|returned|expired) == answered|returned
}

func (c *requestContext) Deadline() (time.Time, bool) {
	return c.handler.owner.Runtime().Time(c.race.Deadline), true
}

// Done sets tracked, so that whoever changes the state later calls release, and then looks at the state itself.
// So one of the two cancels the scope.
func (c *requestContext) Done() <-chan struct{} {
	scope := c.scope.Get(func() (std.Context, std.CancelFunc) {
		deadline, _ := c.Deadline()
		if c.race.State.Or(tracked)&expired != 0 {
			deadline = time.Time{} // the requester's context may have had an earlier one
		}
		return std.WithDeadline(c.handler.owner.Public(), deadline)
	})
	c.cancelIfDue()
	return scope.Done()
}

func (c *requestContext) cancelIfDue() {
	if cancelled(c.race.State.Load()) {
		c.scope.Cancel()
	}
}

func (c *requestContext) Err() error {
	if c.scope.Peek() == nil && c.race.State.Load()&(ended|abandoned) == 0 && !c.handler.owner.Reached(core.Cancel) {
		return nil
	}
	c.Done()
	return c.scope.Err()
}

func (c *requestContext) Value(key any) any {
	if scope := c.scope.Peek(); scope != nil {
		return scope.Value(key)
	}
	return c.handler.owner.Value(key)
}
