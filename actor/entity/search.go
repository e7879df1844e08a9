package entity

import (
	"cmp"
	std "context"
	"slices"

	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// A kind finds out here which of its shards have something stored, so that the empty ones read nothing.

// beginSearch has the shards find the sends and reminders that the store has for them. The caller holds mu.
func (k *kind) beginSearch() {
	k.searchAgain = true
	if !k.searching {
		k.searching = true
		k.rt.Go(role, k.search)
	}
}

func (k *kind) search() {
	for k.takeSearch() {
		err := cmp.Or(k.searchIn(storage.Inboxes, (*delivery.Queue).SearchMail), k.searchIn(storage.Due, (*delivery.Queue).SearchReminders))
		if err != nil && !k.rt.Closing() {
			k.warn("the stored sends and reminders could not be listed", "error", err)
			k.rt.Pause(delivery.AfterStoreFailure.Longest, new(executor.Signal))
			k.mu.Lock()
			k.searchAgain = true
			k.mu.Unlock()
		}
	}
}

// takeSearch reports whether a search is wanted. If none is, the next beginSearch starts another goroutine.
func (k *kind) takeSearch() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.searching = k.searchAgain && !k.rt.Closing()
	k.searchAgain = false
	return k.searching
}

func (k *kind) searchIn(table storage.Table, note func(*delivery.Queue)) error {
	found, err := k.client.Shards(std.Background(), table, k.name)
	for _, index := range found {
		if s := &k.shards[index%records.ShardCount]; s.state() == owned {
			note(&s.deliveries)
			s.deliveries.Pump()
		}
	}
	return err
}

// countStuck counts the stuck deliveries of some shards, which are not served yet, so that no turn can change them.
func (k *kind) countStuck(ctx std.Context, wanted func(index uint16) bool) error {
	found, err := k.client.Shards(ctx, storage.Stuck, k.name)
	for _, index := range found {
		if err != nil || !wanted(index) {
			continue
		}
		s := &k.shards[index%records.ShardCount]
		var keys []storage.Key
		keys, err = k.client.Keys(ctx, s.id.All(storage.Stuck))
		all := int32(len(keys))
		failing := int32(len(slices.DeleteFunc(keys, records.IsParked)))
		s.failing.Store(failing)
		s.parked.Store(all - failing)
	}
	return err
}
