// Package quota bounds how many sends an entity may have stored.
package quota

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// MaxInbox is about how many sends, waiting or parked, a key may have.
	MaxInbox = 65_536
	// uncountedSends is how many a key is sent before its inbox is counted, so that most never are.
	uncountedSends = 256
	// recountAfter is how long a full inbox is taken to be so.
	recountAfter = 50 * time.Millisecond
	maxQuotas    = 1 << 16
)

// Store is where inboxes are counted.
type Store interface {
	Keys(context.Context, storage.Range) ([]storage.Key, error)
}

// Limiter bounds inboxes without reading one for each send. For the keys that were sent to lately, it has how many
// more each may be sent before it is counted again. Sends from other nodes, and those that have not been committed,
// are not seen until then. The zero value is ready, for any goroutine.
type Limiter struct {
	mu     sync.Mutex
	seed   maphash.Seed
	quotas map[uint64]quota
}

type quota struct {
	left      int // for most senders
	leftTwice int // for those that may fill the inbox to twice the limit
	fullUntil time.Time
}

func (q quota) hasRoom(twice bool) bool { return q.left > 0 || twice && q.leftTwice > 0 }

// Take counts one send to an entity, and reports false if there is no room for it. A sender that empties an inbox may
// fill another, or its own, to twice the limit, since otherwise a full one that needs to send could never drain.
func (l *Limiter) Take(ctx context.Context, store Store, to records.Location, fromDelivery bool) (bool, error) {
	had := l.update(to, func(q *quota) {
		q.left = max(q.left-1, 0)
		q.leftTwice = max(q.leftTwice-1, 0)
	})
	if had.hasRoom(fromDelivery) || time.Now().Before(had.fullUntil) {
		return had.hasRoom(fromDelivery), nil
	}
	count, err := countInbox(ctx, store, to)
	if err != nil {
		return false, err
	}
	counted := quota{left: allowance(MaxInbox - count), leftTwice: allowance(2*MaxInbox - count)}
	if !counted.hasRoom(fromDelivery) {
		counted.fullUntil = time.Now().Add(recountAfter)
	}
	l.update(to, func(q *quota) { *q = counted })
	return counted.hasRoom(fromDelivery), nil
}

// allowance is only half the room, since as much again may be on its way to the store. But it is never so little
// that each send to a nearly full inbox reads all of it.
func allowance(room int) int {
	if room <= 0 {
		return 0
	}
	return max(room/2, uncountedSends)
}

// update returns the quota as it was.
func (l *Limiter) update(of records.Location, edit func(*quota)) quota {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.quotas == nil || len(l.quotas) >= maxQuotas {
		l.seed = maphash.MakeSeed()
		l.quotas = map[uint64]quota{}
	}
	hash := maphash.Comparable(l.seed, of)
	had, known := l.quotas[hash]
	if !known {
		had = quota{left: uncountedSends, leftTwice: uncountedSends}
	}
	now := had
	edit(&now)
	l.quotas[hash] = now
	return had
}

func countInbox(ctx context.Context, store Store, of records.Location) (int, error) {
	waiting, err := store.Keys(ctx, of.All(storage.Inboxes))
	if err != nil {
		return 0, err
	}
	stuck, err := store.Keys(ctx, of.All(storage.Stuck))
	parked := slices.DeleteFunc(stuck, func(key storage.Key) bool { return !records.IsParked(key) })
	return len(waiting) + len(parked), err
}
