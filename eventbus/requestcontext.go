package eventbus

import (
	std "context"
	"time"

	"github.com/vertigo/vertigo/internal/core"
)

// requestContext is a request as the context of its handler. A standard context with a deadline costs a
// timer, so one is made only when somebody asks for Done.
type requestContext request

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

func (c *requestContext) Done() <-chan struct{} {
	if c.scope.Load() == nil {
		(*request)(c).track(func() {
			if c.scope.Load() != nil {
				return
			}
			deadline, _ := c.Deadline()
			if c.state.Load()&expired != 0 {
				deadline = time.Time{} // the requester's context may have had an earlier one
			}
			ctx, cancel := std.WithDeadline(c.handler.owner.Face(), deadline)
			if cancelled(c.state.Load()) {
				cancel()
			}
			c.scope.Store(&requestScope{ctx, cancel})
		})
	}
	return c.scope.Load().Done()
}

func (c *requestContext) Err() error {
	if scope := c.scope.Load(); scope != nil {
		return scope.Err()
	}
	if c.state.Load()&ended == 0 && !c.handler.owner.Reached(core.Cancel) {
		return nil
	}
	c.Done()
	return c.scope.Load().Err()
}

func (c *requestContext) Value(key any) any {
	if scope := c.scope.Load(); scope != nil {
		return scope.Value(key)
	}
	return c.handler.owner.Value(key)
}
