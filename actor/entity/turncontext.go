package entity

import (
	std "context"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/timer"
)

// turnContext is the context in a Turn, and the only way from there to the turn. Users may keep it for ever.
//
// Most handlers never use it, and then the turn's memory can serve another call. Whoever uses it sets used, and
// the turn's end sets detached only if that is not set. After that it leads to a copy that has ended.
type turnContext struct {
	state atomic.Uint32
	turn  *turn // never followed once detached
	host  *host
	to    *target
	key   string
	began timer.Instant
	ended atomic.Pointer[turn]
}

// The bits of turnContext.state.
const (
	used = 1 << iota
	detached
)

type turnKey struct{}

// turnOf returns the turn that ctx derives from, or nil.
func turnOf(ctx std.Context) *turn {
	t, _ := ctx.Value(turnKey{}).(*turn)
	return t
}

func (x *turnContext) use() *turn {
	if x.state.Or(used)&detached == 0 {
		return x.turn
	}
	if x.ended.Load() == nil {
		c := &call{to: x.to, key: x.key, shard: x.host.kind.shardOf(x.key)}
		t := &c.turn
		t.call, t.host = c, x.host
		t.state.Store(returned)
		t.scope.Cancel()
		x.ended.CompareAndSwap(nil, t)
	}
	return x.ended.Load()
}

func (x *turnContext) detach() bool { return x.state.CompareAndSwap(0, detached) }

func (x *turnContext) Deadline() (time.Time, bool) {
	return x.host.kind.rt.Time(x.began.Add(x.host.turnLimit)), true
}

// Done makes a standard context, which costs a timer, only for the turns that need one.
func (x *turnContext) Done() <-chan struct{} {
	return x.use().scope.Get(func() (std.Context, std.CancelFunc) {
		deadline, _ := x.Deadline()
		return std.WithDeadline(x.host.ctx.Public(), deadline)
	}).Done()
}

func (x *turnContext) Err() error {
	t := x.use()
	if t.scope.Peek() == nil && t.state.Load() == 0 && !x.host.ctx.Reached(core.Cancel) && x.host.kind.rt.Now() < x.began.Add(x.host.turnLimit) {
		return nil
	}
	x.Done()
	return t.scope.Err()
}

func (x *turnContext) Value(key any) any {
	t := x.use()
	if _, ok := key.(turnKey); ok {
		return t
	}
	if scope := t.scope.Peek(); scope != nil {
		return scope.Value(key)
	}
	return x.host.ctx.Value(key)
}
