package future

import (
	std "context"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// endingWith returns ctx, made to end with owner too. A close hook's call outlasts its owner, so it is left alone.
func endingWith(ctx std.Context, owner *core.Context) std.Context {
	if outer, ok := ctx.(*callContext); ok && outer.owner == owner || ctx == owner.Public() || owner.Reached(core.Cancel) {
		return ctx
	}
	return &callContext{Context: ctx, owner: owner}
}

// callContext is the context of a blocking function. It outlives the call, whose result may depend on it, so nothing
// can be released on return. Instead it registers nothing until it is asked for Done, and then shares one scope
// with all the calls whose callers' contexts end together.
type callContext struct {
	std.Context // the caller's
	owner       *core.Context
	scope       atomic.Pointer[scope]
}

func (c *callContext) Done() <-chan struct{} { return c.needScope().ctx.Done() }

func (c *callContext) Err() error {
	cancelled := c.owner.Public().Err() != nil
	if c.scope.Load() == nil && !cancelled && c.Context.Err() == nil {
		return nil
	}
	s := c.needScope()
	if cancelled {
		s.cancel() // its phase may be a moment behind
	}
	return s.ctx.Err()
}

// Value has the caller's values. But where the standard library asks for the nearest cancellable context, which
// answers with itself, it gives the scope: that saves each derived context a goroutine.
func (c *callContext) Value(key any) any {
	if s := c.scope.Load(); s != nil && s.ctx.Value(key) == any(s.ctx) {
		return s.ctx
	}
	return c.Context.Value(key)
}

func (c *callContext) needScope() *scope {
	if c.scope.Load() == nil {
		c.scope.CompareAndSwap(nil, scopeOf(c.Context, c.owner))
	}
	return c.scope.Load()
}

// scope ends with a caller's context or with the instance. The instance keeps it only until then.
type scope struct {
	ctx    std.Context
	cancel std.CancelFunc
	link   container.Link[core.Resource]
}

// scopeKey is the Done channel of a caller's context, which the contexts that only add values to it share.
type scopeKey <-chan struct{}

func scopeOf(caller std.Context, owner *core.Context) *scope {
	key := scopeKey(caller.Done())
	if known, ok := owner.Values().Load(key); ok {
		return known.(*scope)
	}
	s := new(scope)
	s.ctx, s.cancel = std.WithCancel(caller)
	if known, lost := owner.Values().LoadOrStore(key, s); lost {
		s.cancel()
		return known.(*scope)
	}
	if !owner.Attach(&s.link, s, core.Cancel) {
		s.cancel()
	}
	std.AfterFunc(s.ctx, func() {
		owner.Values().Delete(key)
		owner.Detach(&s.link)
	})
	return s
}

func (s *scope) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Cancel {
		s.cancel()
	}
}
