// Package quota bounds how many sends an entity may have stored, without reading its inbox for each.
//
// A key that is sent little only moves a tally. One that is sent more gets an estimate: its last count, and what this
// node has sent since. Counts run in the background, one at a time for a key, with pauses many times their length.
// Only a count refuses a send, since an estimate does not see what has been delivered. Sends from other nodes, and
// those that have not been committed, are not seen until a later count.
package quota

import (
	"context"
	"maps"
	"strings"
	"sync"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// MaxInbox is about how many sends, waiting or parked, a key may have.
	MaxInbox = 65_536
	// maxEstimates is how many keys have one.
	maxEstimates = 1 << 14
)

var role = executor.NewRole("entity")

// Store is where inboxes are counted. Its calls return once the runtime has closed.
type Store interface {
	Keys(context.Context, storage.Range) ([]storage.Key, error)
}

// Limiter bounds the inboxes to which a runtime sends. After Init it is for any goroutine.
type Limiter struct {
	rt *core.Runtime

	mu        sync.Mutex // guards the estimates' fields too
	tallies   *tallies
	estimates map[records.Location]*estimate
}

// Init comes before any other call.
func (l *Limiter) Init(rt *core.Runtime) { l.rt = rt }

// Take counts one send to an entity, and reports false if there is no room for it. A sender that empties an inbox may
// fill another, or its own, to twice the limit, since otherwise a full one that needs to send could never drain.
//
// It waits for a count only if the inbox may be full.
func (l *Limiter) Take(ctx context.Context, store Store, to records.Location, fromDelivery bool) (bool, error) {
	limit := MaxInbox
	if fromDelivery {
		limit *= 2
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.estimates[to]
	if e == nil {
		if l.tallies == nil {
			l.tallies = new(tallies)
		}
		if !l.tallies.add(to) {
			return true, nil
		}
		e = l.addEstimate(to)
	}
	for waited := false; !e.admits(limit); waited = true {
		if e.counted >= limit && (waited || l.rt.Now() < e.freshUntil) {
			return false, nil
		}
		l.startCount(store, e)
		err := e.waiters.Wait(ctx, &l.mu, struct{}{})
		if err == nil {
			err = e.err
		}
		if err != nil {
			return false, err
		}
	}
	e.sent++
	if e.wantsCount(limit) && l.rt.Now() >= e.freshUntil {
		l.startCount(store, e)
	}
	return true, nil
}

// Recount has an inbox that has just been emptied counted again before a send to it is refused.
func (l *Limiter) Recount(of records.Location) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.estimates[of]; e != nil {
		e.freshUntil = 0
	}
}

// addEstimate makes room if need be, at the cost of the inboxes that are far from full. The caller holds mu.
func (l *Limiter) addEstimate(of records.Location) *estimate {
	if len(l.estimates) >= maxEstimates {
		maps.DeleteFunc(l.estimates, func(_ records.Location, e *estimate) bool {
			return !e.counting && e.counted+e.sent < MaxInbox/2
		})
		maps.DeleteFunc(l.estimates, func(_ records.Location, e *estimate) bool {
			return !e.counting && len(l.estimates) > maxEstimates*3/4 // its tally soon brings it back
		})
	}
	if l.estimates == nil {
		l.estimates = map[records.Location]*estimate{}
	}
	of.Key = strings.Clone(of.Key) // which may be part of something large
	e := &estimate{of: of}
	l.estimates[of] = e
	return e
}

// startCount does nothing if one is running, whose end wakes the waiters under mu. The caller holds mu.
func (l *Limiter) startCount(store Store, e *estimate) {
	if e.counting {
		return
	}
	e.counting = true
	sentBefore := e.sent
	began := l.rt.Now()
	l.rt.Go(role, func() {
		count, err := countInbox(store, e.of)
		l.mu.Lock()
		defer l.mu.Unlock()
		e.counting = false
		e.err = err
		e.pace(began, l.rt.Now())
		if err == nil {
			e.correct(count, sentBefore)
		}
		e.waiters.WakeAll()
	})
}
