package shareddata

import (
	"context"
	"sync"
	"time"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// keyedMutex gives each key to one caller at a time, first come first served. A key has a queue only while it is held,
// and passes straight from its holder to the oldest waiter. mu guards the queues and their tickets, and is held in
// every call.
type keyedMutex[K comparable] struct {
	rt     *core.Runtime
	mu     *sync.Mutex
	byKey  map[K]*waitQueue
	shrink container.Shrinker[K, *waitQueue]
}

type waitQueue struct {
	holder  *ticket
	waiters container.List[*ticket]
	waiting int
	timer   *time.Timer // takes the key from the holder; set only while somebody waits
	first   ticket      // saves an allocation when nobody has to wait
}

// ticket is one caller's entry in a queue.
type ticket struct {
	goroutine int64         // the caller's, for as long as a call from it would be re-entry
	limit     time.Duration // how long it may keep others waiting, or zero for ever
	granted   executor.Signal
	link      container.Link[*ticket]
}

// holder returns nil if the key is free.
func (km *keyedMutex[K]) holder(key K) *ticket {
	if l := km.byKey[key]; l != nil {
		return l.holder
	}
	return nil
}

// enter returns once the caller has been given the key, which it gives back with leave. It unlocks mu while it waits.
func (km *keyedMutex[K]) enter(ctx context.Context, key K, limit time.Duration) (_ *ticket, err error) {
	l := km.byKey[key]
	switch {
	case l == nil:
		l = &waitQueue{first: ticket{goroutine: goid.Get(), limit: limit}}
		l.holder = &l.first
		if km.byKey == nil {
			km.byKey = map[K]*waitQueue{}
		}
		km.byKey[key] = l
		return l.holder, nil
	case l.holder.goroutine == goid.Get():
		return nil, ErrReentrant
	case l.waiting >= maxWaiting:
		return nil, errTooManyWaiting
	}
	p := &ticket{goroutine: goid.Get(), limit: limit}
	l.waiters.Push(&p.link, p)
	l.waiting++
	km.setTimer(key, l)

	entered := false
	km.mu.Unlock()
	defer func() { // deferred, because the test kit may end the goroutine in its wait
		km.mu.Lock()
		if l.waiters.Remove(&p.link) {
			l.waiting--
		} else if !entered {
			km.leave(key, p)
		}
	}()
	if err = p.granted.Wait(ctx); err == nil {
		err = ctx.Err()
	}
	entered = err == nil
	return p, err
}

// leave passes the key on. It does nothing if p has been made to already.
func (km *keyedMutex[K]) leave(key K, p *ticket) {
	l := km.byKey[key]
	if l == nil || l.holder != p {
		return
	}
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
	for next := range l.waiters.All() {
		l.waiters.Remove(&next.link)
		l.holder, l.waiting = next, l.waiting-1
		km.setTimer(key, l)
		next.granted.Fire()
		return
	}
	km.shrink.Delete(&km.byKey, key)
}

func (km *keyedMutex[K]) setTimer(key K, l *waitQueue) {
	if holder := l.holder; l.timer == nil && l.waiting > 0 && holder.limit > 0 {
		l.timer = km.rt.AfterFunc(holder.limit, func() {
			km.mu.Lock()
			defer km.mu.Unlock()
			km.leave(key, holder)
		})
	}
}
