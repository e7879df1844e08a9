package delivery_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

var theShard = records.Shard{Kind: "wallet"}

// shard is a Target with a store, whose turns are a test's function. They run one at a time, and commit at once.
type shard struct {
	storage.Backend
	kind      delivery.Kind
	reads     atomic.Int64
	readsFail atomic.Bool
	damaged   string // the ID of a send
	offered   chan *delivery.Item
	began     time.Time
	turns     testutil.List[string] // each as "name@time"

	mu      sync.Mutex
	queue   delivery.Queue
	stopped bool
	stamps  uint64
}

// withShard runs test in virtual time. A send's name is its body, and a reminder's its key.
func withShard(t *testing.T, outcomeOf func(name string) delivery.Outcome, test func(*testing.T, *shard)) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		s := &shard{Backend: storage.NewMemory(), offered: make(chan *delivery.Item, 4096), began: time.Now()}
		rt, timers := (*core.Context)(r.Ctx).Runtime(), new(timer.Queue)
		timers.Init(rt)
		defer timers.Close(core.ErrClosed)
		s.kind = delivery.Kind{Runtime: rt, Timers: timers, Store: s, Warn: rt.Logger.Warn}
		s.kind.Init()
		s.kind.Resolve(1)
		s.queue.Init(&s.kind, theShard, s)
		go func() {
			for item := range s.offered {
				s.take(item, outcomeOf)
			}
		}()
		test(t, s)
		s.Update(func() { s.stopped = true })
		time.Sleep(time.Minute)
		close(s.offered)
		s.Update(s.queue.Reset)
		if left := s.kind.Bytes(); left < 0 || left > 1<<10 { // a shard may keep room for a reminder
			t.Errorf("%d bytes are still counted", left)
		}
	}, vertigo.WithoutWatchdog())
}

func (s *shard) Update(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	s.queue.Pump()
}

func (s *shard) Delivers(bool) bool { return !s.stopped }

func (s *shard) Offer(item *delivery.Item) bool {
	s.offered <- item
	return true
}

func (s *shard) CatchUp(context.Context) error { return nil }

// lateRead answers a millisecond after it has read.
func (s *shard) lateRead(err error) error {
	s.reads.Add(1)
	time.Sleep(time.Millisecond)
	if s.readsFail.Load() {
		return errors.New("the store is down")
	}
	return err
}

func (s *shard) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	keys, err := s.Backend.Keys(ctx, r)
	return keys, s.lateRead(err)
}

func (s *shard) Load(key storage.Key, done func(storage.Record, error)) {
	go func() {
		found, err := s.Get(context.Background(), []storage.Key{key})
		if key.Item == s.damaged {
			err = storage.ErrDamaged
		}
		done(found[0], s.lateRead(err))
	}()
}

func (s *shard) take(item *delivery.Item, outcomeOf func(string) delivery.Outcome) {
	name, mayBegin := item.Key, true
	s.Update(func() {
		if !item.IsReminder() {
			name = strings.TrimSpace(string(item.Message.GetBody()))
			mayBegin = s.queue.MayBegin(item)
		}
		s.queue.Begun(item)
	})
	if item.Err != nil {
		name = "unreadable"
	}
	outcome := delivery.Skipped
	if mayBegin {
		s.turns.Add(fmt.Sprint(name, "@", time.Since(s.began).Truncate(100*time.Millisecond)))
		outcome = outcomeOf(name)
	}
	if !item.IsReminder() && (outcome == delivery.Done || outcome == delivery.Parked) {
		s.write(storage.Delete(theShard.At(item.Key).Inbox(item.ID)))
	}
	s.Update(func() { s.queue.Returned(item, outcome) })
	s.Update(func() { s.queue.Ended(item, outcome) })
}

func (s *shard) write(writes ...storage.Write) { testutil.Must(s.Commit(context.Background(), writes)) }

// senderOf gives a name its sender: what comes before its last digits.
func senderOf(name string) string {
	return fmt.Sprintf("%*s", records.SenderSize, strings.TrimRight(name, "0123456789"))
}

// put stores a send, padded to a size. The caller holds mu.
func (s *shard) put(key, name string, size int) (id string, m *storev1.Message) {
	s.stamps++
	id = senderOf(name) + string(binary.BigEndian.AppendUint64(nil, s.stamps)) + "a writer"
	m = &storev1.Message{Format: records.Format, Body: fmt.Appendf(nil, "%-*s", size, name)}
	s.write(storage.Put(theShard.At(key).Inbox(id), records.Encode(m)))
	return id, m
}

// store puts sends in a key's inbox, and does not tell the queue. It returns the ID of the last.
func (s *shard) store(key string, size int, names ...string) (id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		id, _ = s.put(key, name, size)
	}
	return id
}

// send stores sends, and hands them over.
func (s *shard) send(key string, size int, names ...string) {
	s.Update(func() {
		for _, name := range names {
			id, m := s.put(key, name, size)
			s.queue.Hand(key, id, m)
		}
	})
}

// turnsAfter returns the turns so far after so long.
func (s *shard) turnsAfter(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	return s.turns.All()
}

// searchFor has the queue look in the store, and is then turnsAfter.
func (s *shard) searchFor(d time.Duration) []string {
	s.Update(func() {
		s.queue.Overflow()
		s.queue.SearchReminders()
	})
	return s.turnsAfter(d)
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

// slowly is a script whose turns each take a millisecond.
func slowly(string) delivery.Outcome {
	time.Sleep(time.Millisecond)
	return delivery.Done
}

func numbered(sender string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(sender, i))
	}
	return names
}

// placeOf returns how many turns came before the first of that name, or -1.
func placeOf(turns []string, name string) int {
	return slices.IndexFunc(turns, func(turn string) bool { return strings.HasPrefix(turn, name+"@") })
}

func (*shard) TakesReminders() bool { return true }
