// Package room shares out a limited amount, such as bytes of memory, among users that must not block.
package room

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

// Gate grants room in the order in which it was asked for. Its methods may be called under any lock.
//
// A waiter is counted in waiters and then looks for room, and Give returns room and then looks at waiters. So one of
// the two sees the other, and nobody waits beside room that is free.
type Gate struct {
	start       func(func())
	limit, used atomic.Int64
	waiters     atomic.Int32

	mu      sync.Mutex
	waiting container.List[*Request]
}

// Request is a place in a gate's queue.
type Request struct {
	gate    *Gate
	amount  int64
	granted func()
	link    container.Link[*Request]
}

// Init readies a zero Gate. start runs a function on another goroutine.
func (g *Gate) Init(limit int64, start func(func())) {
	g.start = start
	g.limit.Store(limit)
}

// SetLimit takes no room back.
func (g *Gate) SetLimit(limit int64) {
	g.limit.Store(limit)
	g.Give(0)
}

// Limit returns how much room there is in all.
func (g *Gate) Limit() int64 { return g.limit.Load() }

// Used returns how much of it is taken.
func (g *Gate) Used() int64 { return g.used.Load() }

// Take returns nil if it has taken the room. If not it takes that later, and then calls granted on another goroutine.
// More than the limit is granted once nothing else is taken.
func (g *Gate) Take(amount int64, granted func()) *Request {
	if g.TakeNow(amount) {
		return nil
	}
	r := &Request{gate: g, amount: amount, granted: granted}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting.Push(&r.link, r)
	g.waiters.Add(1)
	g.grant()
	return r
}

// TakeNow takes the room if that is free and nobody waits.
func (g *Gate) TakeNow(amount int64) bool { return g.waiters.Load() == 0 && g.take(amount) }

// Wait is Take for a caller that waits. If it returns an error, it has no room.
func (g *Gate) Wait(ctx context.Context, amount int64) error {
	var granted executor.Signal
	r := g.Take(amount, granted.Fire)
	if r == nil {
		return nil
	}
	err := granted.Wait(ctx)
	if err != nil && r.leave() {
		return err
	}
	return nil
}

// Force grants a request now, whatever the limit, if it still waits. It takes nil too.
func (r *Request) Force() {
	if r != nil && r.leave() {
		r.gate.Give(-r.amount)
		r.gate.start(r.granted)
	}
}

// leave reports false if the request has been granted.
func (r *Request) leave() bool {
	g := r.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.waiting.Remove(&r.link) {
		return false
	}
	g.waiters.Add(-1)
	g.grant()
	return true
}

// TryTake takes the room, ahead of any waiter, unless more than ceiling would then be taken.
func (g *Gate) TryTake(amount, ceiling int64) bool {
	for {
		used := g.used.Load()
		if used+amount > ceiling {
			return false
		}
		if g.used.CompareAndSwap(used, used+amount) {
			return true
		}
	}
}

// Give returns room. A negative amount takes it, whatever the limit.
func (g *Gate) Give(amount int64) {
	g.used.Add(-amount)
	if g.waiters.Load() > 0 {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.grant()
	}
}

func (g *Gate) take(amount int64) bool { return g.TryTake(amount, max(g.limit.Load(), amount)) }

// grant's caller holds mu.
func (g *Gate) grant() {
	var granted []func()
	for r := g.waiting.First(); r != nil && g.take(r.amount); r = g.waiting.First() {
		granted = append(granted, r.granted)
		g.waiting.Remove(&r.link)
		g.waiters.Add(-1)
	}
	if granted == nil {
		return
	}
	g.start(func() {
		for _, fn := range granted {
			fn()
		}
	})
}
