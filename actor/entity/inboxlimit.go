package entity

import (
	std "context"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

const (
	// maxInbox is about how many sends, waiting or stuck, a key may have.
	maxInbox = 65_536
	// uncountedSends is how many a key is sent before its inbox is counted, so that most never are.
	uncountedSends = 256
	// recountAfter is how long a full inbox is taken to be so.
	recountAfter = 50 * time.Millisecond
	maxQuotas    = 1 << 16
)

// inboxLimiter bounds inboxes without reading one for each send. For the keys that were sent to lately, it has how many
// more each may be sent before it is counted again. Sends from other nodes, and those that have not been
// committed, are not seen until then.
type inboxLimiter struct {
	mu     sync.Mutex
	seed   maphash.Seed
	quotas map[uint64]quota
}

type quota struct {
	left      [2]int // for most senders, and for those that empty an inbox
	fullUntil time.Time
}

// take counts one send to an entity, or returns why there is no room for it. A turn that empties an inbox may fill
// another, or its own, to twice the limit, since otherwise a full one that needs to send could never drain.
func (r *inboxLimiter) take(ctx std.Context, client *storeclient.Client, to location, empties bool) error {
	class := 0
	if empties {
		class = 1
	}
	had := r.update(to, func(t *quota) { t.left = [2]int{max(t.left[0]-1, 0), max(t.left[1]-1, 0)} })
	if had.left[class] == 0 && !time.Now().Before(had.fullUntil) {
		count, err := countInbox(ctx, client, to)
		if err != nil {
			return err
		}
		if had = (quota{left: [2]int{allowance(maxInbox - count), allowance(2*maxInbox - count)}}); had.left[class] == 0 {
			had.fullUntil = time.Now().Add(recountAfter)
		}
		r.update(to, func(t *quota) { *t = had })
	}
	if had.left[class] == 0 {
		return fmt.Errorf("%w: the entity's inbox has %d sends", eventbus.ErrFull, maxInbox)
	}
	return nil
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
func (r *inboxLimiter) update(of location, edit func(*quota)) quota {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.quotas == nil || len(r.quotas) >= maxQuotas {
		r.seed, r.quotas = maphash.MakeSeed(), map[uint64]quota{}
	}
	hash := maphash.Comparable(r.seed, of)
	had, known := r.quotas[hash]
	if !known {
		had.left = [2]int{uncountedSends, uncountedSends}
	}
	now := had
	edit(&now)
	r.quotas[hash] = now
	return had
}

func countInbox(ctx std.Context, client *storeclient.Client, of location) (int, error) {
	waiting, err := client.Keys(ctx, of.all(storage.Inboxes))
	if err != nil {
		return 0, err
	}
	stuck, err := client.Keys(ctx, of.all(storage.Stuck))
	return len(waiting) + len(slices.DeleteFunc(stuck, func(key storage.Key) bool { return !isParked(key) })), err
}
