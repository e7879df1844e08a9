package entity

import (
	std "context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
)

// A runtime finds out here which shards have something stored, so that the empty ones read nothing.

// mailPoll is how often it looks for sends that it was not told of, if its store is shared.
const mailPoll = 3 * time.Second

// searcher runs one search at a time for all of a runtime's kinds. Whoever wants one and finds none running starts a
// goroutine, which ends only when it finds none wanted, both under mu. The mutex is taken after any other.
type searcher struct {
	registry *registry
	// The goroutine owns these two.
	failures int
	retry    timer.Entry

	mu              sync.Mutex
	running, wanted bool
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

func (s *searcher) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wanted = true
	if !s.running {
		s.running = true
		s.registry.rt.Go(role, s.run)
	}
}

func (s *searcher) run() {
	r := s.registry
	for s.take() {
		kinds := r.durableKinds()
		err := search(r.ctx, kinds)
		if err == nil || r.rt.Closing() {
			s.failures = 0
			continue
		}
		s.failures++
		kinds[0].warn("the stored sends and reminders could not be listed", "error", err)
		r.timers.Clear(&s.retry)
		r.timers.Set(&s.retry, r.rt.Now().Add(delivery.AfterStoreFailure.Pause(s.failures)), s)
	}
}

func (s *searcher) OnTimer(closed error) {
	if closed == nil {
		s.begin()
	}
}

func (s *searcher) take() (wanted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = s.wanted && !s.registry.rt.Closing()
	s.wanted = false
	return s.running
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

// pollMail runs until the runtime closes. It finds a send whose hand-over was the last, and was lost.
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
		if err != nil && !r.rt.Closing() {
			kinds[0].warn("the stored sends could not be listed", "error", err)
		}
	}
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
