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

// lines gives each key to one caller at a time, first come first served. A key has a line only while it is held,
// and passes straight from its holder to the oldest waiter. mu guards the lines and their places, and is held in
// every call.
type lines[K comparable] struct {
	rt     *core.Runtime
	mu     *sync.Mutex
	byKey  map[K]*line
	shrink container.Shrinker[K, *line]
}

type line struct {
	holder  *place
	waiters container.List[*place]
	waiting int
	timer   *time.Timer // takes the key from the holder; set only while somebody waits
	first   place       // saves an allocation when nobody has to wait
}

// place is a caller's, in a line.
type place struct {
	goroutine int64         // the caller's, for as long as a call from it would be re-entry
	limit     time.Duration // how long it may keep others waiting, or zero for ever
	granted   executor.Signal
	link      container.Link[*place]
}

// holder returns nil if the key is free.
func (ls *lines[K]) holder(key K) *place {
	if l := ls.byKey[key]; l != nil {
		return l.holder
	}
	return nil
}

// enter returns once the caller has been given the key, which it gives back with leave. It unlocks mu while it waits.
func (ls *lines[K]) enter(ctx context.Context, key K, limit time.Duration) (_ *place, err error) {
	l := ls.byKey[key]
	switch {
	case l == nil:
		l = &line{first: place{goroutine: goid.Get(), limit: limit}}
		if l.holder = &l.first; ls.byKey == nil {
			ls.byKey = map[K]*line{}
		}
		ls.byKey[key] = l
		return l.holder, nil
	case l.holder.goroutine == goid.Get():
		return nil, ErrReentrant
	case l.waiting >= maxWaiting:
		return nil, errLineFull
	}
	p := &place{goroutine: goid.Get(), limit: limit}
	l.waiters.Push(&p.link, p)
	l.waiting++
	ls.setTimer(key, l)

	entered := false
	ls.mu.Unlock()
	defer func() { // deferred, because the test kit may end the goroutine in its wait
		if ls.mu.Lock(); l.waiters.Remove(&p.link) {
			l.waiting--
		} else if !entered {
			ls.leave(key, p)
		}
	}()
	if err = p.granted.Wait(ctx); err == nil {
		err = ctx.Err()
	}
	entered = err == nil
	return p, err
}

// leave passes the key on. It does nothing if p has been made to already.
func (ls *lines[K]) leave(key K, p *place) {
	l := ls.byKey[key]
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
		ls.setTimer(key, l)
		next.granted.Fire()
		return
	}
	ls.shrink.Delete(&ls.byKey, key)
}

func (ls *lines[K]) setTimer(key K, l *line) {
	if holder := l.holder; l.timer == nil && l.waiting > 0 && holder.limit > 0 {
		l.timer = ls.rt.AfterFunc(holder.limit, func() {
			ls.mu.Lock()
			defer ls.mu.Unlock()
			ls.leave(key, holder)
		})
	}
}
