package entity

import (
	std "context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
)

// A runtime finds out here which shards have something stored, so that the empty ones read nothing.

// searchEvery is how often it looks for sends that it was not told of, if its store is shared, or tries again.
const searchEvery = 3 * time.Second

// searcher runs one search at a time for all of a runtime's kinds. Whoever wants one and finds none running starts a
// goroutine, which ends only when it finds none wanted, both under mu. The mutex is taken after any other.
type searcher struct {
	registry *registry

	mu              sync.Mutex
	running, wanted bool
	polls           bool // the next is also for the kinds that have no doubt
	timer           timer.Entry
	timerSet        bool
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

func (s *searcher) OnTimer(closed error) {
	s.mu.Lock()
	s.timerSet = false
	s.polls = true
	s.mu.Unlock()
	if closed == nil {
		s.begin()
	}
}

func (s *searcher) run() {
	r := s.registry
	for wanted, polls := s.take(); wanted; wanted, polls = s.take() {
		kinds := slices.DeleteFunc(slices.Clone(r.kinds()), func(k *kind) bool { return k.volatile || !k.isHosted() })
		err := searchMail(r.ctx, kinds, polls)
		for _, k := range kinds {
			err = errors.Join(err, k.searchReminders(r.ctx))
		}
		if err != nil && !r.rt.Closing() {
			kinds[0].warn("the stored sends and reminders could not be listed", "error", err)
		}
		if err != nil || len(kinds) > 0 && storeclient.IsShared(r.rt) {
			s.setTimer()
		}
	}
}

func (s *searcher) take() (wanted, polls bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = s.wanted && !s.registry.rt.Closing()
	polls = s.polls
	s.wanted = false
	s.polls = false
	return s.running, polls
}

func (s *searcher) setTimer() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.registry; !s.timerSet {
		s.timerSet = r.timers.Set(&s.timer, r.rt.Now().Add(searchEvery), s)
	}
}

// searchMail resolves the doubts of kinds that have their client. With polls it also looks for the others' sends.
func searchMail(ctx std.Context, kinds []*kind, polls bool) error {
	doubts := map[*kind]uint64{}
	for _, k := range kinds {
		if count, open := k.deliveries.Doubts(); open {
			doubts[k] = count
		}
	}
	if len(kinds) == 0 || len(doubts) == 0 && !polls {
		return nil
	}
	client := kinds[0].client
	if len(doubts) > 0 {
		if err := client.CatchUp(ctx); err != nil {
			return err
		}
	}
	withMail, err := client.Names(ctx, storage.Inboxes)
	if err != nil {
		return err
	}
	for _, k := range kinds {
		var failure error
		switch _, hasMail := slices.BinarySearch(withMail, k.name); {
		case hasMail && doubts[k] > 0:
			failure = k.searchIn(ctx, storage.Inboxes, (*delivery.Queue).Overflow)
		case hasMail && polls:
			failure = k.searchIn(ctx, storage.Inboxes, (*delivery.Queue).Search)
		}
		if failure == nil {
			k.deliveries.Resolve(doubts[k])
		}
		err = errors.Join(err, failure)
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
