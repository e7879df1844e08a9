package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

var theShard = records.Shard{Kind: "wallet"}

// shard is a Target with a store, whose turns are a test's function.
type shard struct {
	delivery.Queue
	storage.Backend
	epoch     atomic.Uint64 // zero while it does not deliver
	readsFail atomic.Bool
	stamps    int
	offered   chan *delivery.Item
	began     time.Time
	turns     testutil.List[string] // each as "name@time"
}

// withShard runs test in virtual time. A send's name is its body, and a reminder's its key.
func withShard(t *testing.T, outcomeOf func(name string) delivery.Outcome, test func(*testing.T, *shard)) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		s := &shard{Backend: storage.NewMemory(), offered: make(chan *delivery.Item, 4096), began: time.Now()}
		rt, timers := (*core.Context)(r.Ctx).Runtime(), new(timer.Queue)
		timers.Init(rt)
		defer timers.Close(core.ErrClosed)
		s.Init(&delivery.Kind{Runtime: rt, Timers: timers, Store: s, Warn: rt.Logger.Warn}, theShard, s)
		s.epoch.Store(1)
		go func() {
			for item := range s.offered {
				s.take(item, outcomeOf)
			}
		}()
		test(t, s)
		s.epoch.Store(0)
		synctest.Wait()
		close(s.offered)
	})
}

func (s *shard) Delivers() (uint64, bool) {
	epoch := s.epoch.Load()
	return epoch, epoch != 0
}

func (s *shard) Offer(epoch uint64, items []*delivery.Item) bool {
	if epoch != s.epoch.Load() {
		return false
	}
	for _, item := range items {
		s.offered <- item
	}
	return true
}

func (s *shard) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	page, err := s.Backend.Scan(ctx, r, maxBytes)
	time.Sleep(time.Millisecond)
	if s.readsFail.Load() {
		return storage.Page{}, errors.New("the store is down")
	}
	return page, err
}

func (s *shard) take(item *delivery.Item, outcomeOf func(string) delivery.Outcome) {
	name, admission := item.Key, delivery.Admitted
	if !item.IsReminder() {
		name, admission = strings.TrimSpace(string(item.Message.GetBody())), s.Admit(item)
	}
	outcome := map[delivery.Admission]delivery.Outcome{delivery.CutShort: delivery.Skipped}[admission]
	if admission == delivery.Admitted {
		s.turns.Add(fmt.Sprint(name, "@", time.Since(s.began).Truncate(100*time.Millisecond)))
		outcome = outcomeOf(name)
		s.Returned(item, outcome)
		if !item.IsReminder() && (outcome == delivery.Done || outcome == delivery.Parked) {
			s.write(storage.Delete(theShard.At(item.Key).Inbox(item.ID)))
		}
	}
	s.Ended(item, outcome)
	s.Pump()
}

func (s *shard) write(writes ...storage.Write) { testutil.Must(s.Commit(context.Background(), writes)) }

// store puts sends in a key's inbox, each padded to a size. The first letter of a name is its sender.
func (s *shard) store(key string, size int, names ...string) {
	for _, name := range names {
		s.stamps++
		item := fmt.Sprintf("%*s%0*d", records.SenderSize, name[:1], records.StampSize, s.stamps)
		message := &storev1.Message{Format: records.Format, Body: fmt.Appendf(nil, "%-*s", size, name)}
		s.write(storage.Put(theShard.At(key).Inbox(item), records.Encode(message)))
	}
}

// searchFor has the queue look in the store, and returns the turns so far after so long.
func (s *shard) searchFor(d time.Duration) []string {
	s.SearchMail()
	s.SearchReminders()
	s.Pump()
	time.Sleep(d)
	synctest.Wait()
	return s.turns.All()
}

// script gives a name's turns those outcomes, and Done after them.
func script(outcomes map[string][]delivery.Outcome) func(string) delivery.Outcome {
	return func(name string) delivery.Outcome {
		if len(outcomes[name]) == 0 {
			return delivery.Done
		}
		next := outcomes[name][0]
		outcomes[name] = outcomes[name][1:]
		return next
	}
}

func TestASendThatFailsHoldsUpOnlyItsSender(t *testing.T) {
	outcomes := script(map[string][]delivery.Outcome{"b1": {delivery.Failed}, "c1": {delivery.Parked}, "d1": {delivery.Unreadable}})
	withShard(t, outcomes, func(t *testing.T, s *shard) {
		s.store("key", 0, "b1", "a1", "c1", "d1", "b2", "d2", "c2", "a2")
		testutil.Are(t, s.searchFor(time.Hour), "b1@0s", "a1@0s", "c1@0s", "d1@0s", "c2@0s", "a2@0s", "b1@100ms", "b2@100ms", "d1@1m0s", "d2@1m0s")
	})
}

func TestNoSendOvertakesOneThatHasHadNoOutcome(t *testing.T) {
	outcomes := script(map[string][]delivery.Outcome{"a1": {delivery.Skipped, delivery.StoreFailed, delivery.StoreFailed}})
	withShard(t, outcomes, func(t *testing.T, s *shard) {
		s.store("key", 0, "a1", "b1", "a2")
		testutil.Are(t, s.searchFor(time.Hour), "a1@0s", "a1@0s", "a1@100ms", "a1@300ms", "b1@300ms", "a2@300ms")
	})
}

func TestALongLineIsReadInPartsAndHoldsUpNoOtherSender(t *testing.T) {
	withShard(t, script(nil), func(t *testing.T, s *shard) {
		var names, want []string
		for i := range 20 {
			names = append(names, fmt.Sprint("a", i))
			want = append(want, fmt.Sprint("a", i, "@0s"))
		}
		s.store("key", 500<<10, names...)
		s.store("key", 0, "b")
		testutil.Are(t, s.searchFor(time.Minute), slices.Insert(want, 9, "b@0s")...)
	})
}

func TestEveryKeysMailIsFoundThoughFewAreListedAtOnce(t *testing.T) {
	withShard(t, script(nil), func(t *testing.T, s *shard) {
		for i := range 1000 {
			s.store(fmt.Sprint(i), 0, "a")
			s.NoteMail(fmt.Sprint(i), "")
		}
		s.readsFail.Store(true)
		s.Pump()
		time.Sleep(time.Minute)
		testutil.Equal(t, s.turns.Len(), 0)
		s.readsFail.Store(false)
		time.Sleep(delivery.AfterStoreFailure.Longest + time.Second)
		testutil.Equal(t, s.turns.Len(), 1000)
	})
}

func TestWhatWasReadInAnEarlierEpochIsNotOffered(t *testing.T) {
	withShard(t, script(nil), func(t *testing.T, s *shard) {
		s.store("key", 0, "a1", "a2")
		s.searchFor(0)
		first := testutil.Must(s.Keys(t.Context(), theShard.All(storage.Inboxes)))[0]
		s.Reset()
		s.write(storage.Delete(first)) // as another owner would, while the read is under way
		s.epoch.Store(2)
		testutil.Are(t, s.searchFor(time.Minute), "a2@0s")
	})
}

func TestRemindersComeOnTimeAndAgainIfTheyHadNoTurn(t *testing.T) {
	outcomes := script(map[string][]delivery.Outcome{"near": {delivery.StoreFailed}, "odd": {delivery.Unreadable}})
	withShard(t, outcomes, func(t *testing.T, s *shard) {
		after := func(d time.Duration) int64 { return records.DueAt(s.began.Add(d)) }
		for key, d := range map[string]time.Duration{"far": 3 * time.Hour, "near": time.Second, "odd": 2 * time.Second, "moved": 30 * time.Second} {
			s.write(storage.Put(theShard.At(key).Due(after(d)), nil))
		}
		s.searchFor(0)
		s.NoteDue("moved", after(30*time.Second), after(5*time.Second))
		s.Pump()
		time.Sleep(4 * time.Hour)
		testutil.Are(t, s.turns.All(), "near@1s", "near@1.1s", "odd@2s", "moved@5s", "odd@1m2s", "far@3h0m0s")
	})
}

func TestRemindersThatKeepComingDueStarveNoneInTheStore(t *testing.T) {
	const keys = 1000
	var queue *shard
	due := map[string]int64{}
	tick := func(key string) delivery.Outcome {
		time.Sleep(time.Millisecond)
		last, next := due[key], records.DueAt(time.Now().Add(10*time.Millisecond))
		due[key] = next
		queue.write(storage.Delete(theShard.At(key).Due(last)), storage.Put(theShard.At(key).Due(next), nil))
		queue.NoteDue(key, last, next)
		return delivery.Done
	}
	withShard(t, tick, func(t *testing.T, s *shard) {
		queue = s
		for i := range keys {
			key := fmt.Sprint(i)
			due[key] = records.DueAt(s.began)
			s.write(storage.Put(theShard.At(key).Due(due[key]), nil))
		}
		ticked := map[string]bool{}
		for _, turn := range s.searchFor(3 * keys * time.Millisecond) {
			key, _, _ := strings.Cut(turn, "@")
			ticked[key] = true
		}
		testutil.Equal(t, len(ticked), keys)
		s.epoch.Store(0)
		time.Sleep(time.Second)
	})
}
