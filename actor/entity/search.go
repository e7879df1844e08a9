package entity

import (
	std "context"
	"errors"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// A runtime finds out here which shards have something stored, so that the empty ones read nothing.

// mailPoll is how often it looks for sends that it was not told of, if its store is shared.
const mailPoll = 3 * time.Second

func (r *registry) initSearcher() {
	r.searcher.registry = r
	r.searcher.do = func(ctx std.Context) (time.Duration, error) { return 0, search(ctx, r.durableKinds()) }
	r.searcher.warn = func(err error) { r.rt.Logger.Warn("the stored sends and reminders could not be listed", "error", err) }
}

// doubtMail notes that the store may have sends of which this node was not told.
func (r *registry) doubtMail() {
	for _, k := range r.kinds() {
		k.deliveries.Doubt()
	}
	r.searcher.begin()
}

// resumeSenders is for a node whose senders may have committed sends that it has not handed over.
func (r *registry) resumeSenders() {
	r.post.leaveGap()
	r.doubtMail()
}

// beginSearch has the kind's shards find the sends and reminders that the store has for them.
func (k *kind) beginSearch() {
	k.seeksReminders.Store(true)
	k.registry.searcher.begin()
}

// durableKinds returns those that this node hosts.
func (r *registry) durableKinds() []*kind {
	return slices.DeleteFunc(slices.Clone(r.kinds()), func(k *kind) bool { return k.volatile || !k.isHosted() })
}

// search resolves the kinds' doubts, and finds the reminders of those that seek them.
func search(ctx std.Context, kinds []*kind) (err error) {
	doubts := map[*kind]uint64{}
	for _, k := range kinds {
		if count, open := k.deliveries.Doubts(); open {
			doubts[k] = count
		}
	}
	if len(doubts) > 0 {
		if err := kinds[0].client.CatchUp(ctx); err != nil {
			return err
		}
	}
	for _, k := range kinds {
		if doubts[k] > 0 {
			err = errors.Join(err, k.resolveDoubts(ctx, doubts[k]))
		}
		err = errors.Join(err, k.searchReminders(ctx))
	}
	return err
}

// resolveDoubts is given how many there were before the caller caught up with the store.
func (k *kind) resolveDoubts(ctx std.Context, doubts uint64) error {
	err := k.searchIn(ctx, storage.Inboxes, (*delivery.Queue).Overflow)
	if err == nil {
		k.deliveries.Resolve(doubts)
	}
	return err
}

// pollMail runs until the runtime closes. It finds a send whose hand-over was the last, and was lost, and also the feeds
// that other nodes have registered or dropped.
func (r *registry) pollMail(client *storeclient.Client) {
	for core.Sleep(r.ctx, mailPoll) == nil {
		kinds := r.durableKinds()
		if len(kinds) == 0 {
			continue
		}
		withMail, err := client.Names(r.ctx, storage.Inboxes)
		for _, k := range kinds {
			if _, hasMail := slices.BinarySearch(withMail, k.name); hasMail {
				err = errors.Join(err, k.searchIn(r.ctx, storage.Inboxes, (*delivery.Queue).Search))
			}
		}
		err = errors.Join(err, doubtFeeds(r.ctx, client, kinds))
		if err != nil && !r.rt.Closing() {
			kinds[0].warn("the stored sends or feeds could not be listed", "error", err)
		}
	}
}

// doubtFeeds has those kinds read their lists of feeds that have, or have had, any index or feed.
func doubtFeeds(ctx std.Context, client *storeclient.Client, kinds []*kind) error {
	if !client.Seals() {
		return nil
	}
	names, err := client.Names(ctx, storage.Ledgers)
	for _, k := range kinds {
		if slices.Contains(names, k.name) {
			k.feeds.doubt()
		}
	}
	return err
}

func (k *kind) searchReminders(ctx std.Context) error {
	if !k.seeksReminders.Swap(false) {
		return nil
	}
	err := k.searchIn(ctx, storage.Due, (*delivery.Queue).SearchReminders)
	if err != nil {
		k.seeksReminders.Store(true)
	}
	return err
}

func (k *kind) searchIn(ctx std.Context, table storage.Table, note func(*delivery.Queue)) error {
	if k.ownedShards() == 0 {
		return nil
	}
	found, err := k.client.Shards(ctx, table, k.name)
	for _, index := range found {
		if s := &k.shards[index%records.ShardCount]; s.state() != elsewhere {
			s.updateDeliveries(func() { note(&s.deliveries) })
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
