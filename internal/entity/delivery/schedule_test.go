package delivery_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestRemindersComeOnTimeAndAgainIfTheyHadNoTurn(t *testing.T) {
	outcomes := script(map[string][]delivery.Outcome{"near": {delivery.StoreFailed}, "odd": {delivery.Unreadable}})
	withShard(t, outcomes, func(t *testing.T, s *shard) {
		after := func(d time.Duration) int64 { return records.DueAt(s.began.Add(d)) }
		for key, d := range map[string]time.Duration{"far": 3 * time.Hour, "near": time.Second, "odd": 2 * time.Second, "moved": 30 * time.Second} {
			s.write(storage.Put(theShard.At(key).Due(after(d)), nil))
		}
		s.searchFor(time.Millisecond)
		s.Update(func() { s.queue.NoteDue("moved", after(30*time.Second), after(5*time.Second), false) })
		time.Sleep(4 * time.Hour)
		testutil.Are(t, s.turns.All(), "near@1s", "near@1.1s", "odd@2s", "moved@5s", "odd@1m2s", "far@3h0m0s")
	})
}

func TestRemindersThatKeepComingDueStarveNoneInTheStore(t *testing.T) {
	const keys = 1000
	var own *shard
	due := map[string]int64{}
	tick := func(key string) delivery.Outcome {
		time.Sleep(time.Millisecond)
		last, next := due[key], records.DueAt(time.Now().Add(10*time.Millisecond))
		due[key] = next
		own.write(storage.Delete(theShard.At(key).Due(last)), storage.Put(theShard.At(key).Due(next), nil))
		own.Update(func() { own.queue.NoteDue(key, last, next, true) })
		return delivery.Done
	}
	withShard(t, tick, func(t *testing.T, s *shard) {
		own = s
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
	})
}

func TestAReminderThatARequestSetWaitsForNoBacklogOfOthers(t *testing.T) {
	withShard(t, slowly, func(t *testing.T, s *shard) {
		for i := range 2000 {
			s.write(storage.Put(theShard.At(fmt.Sprint(i)).Due(records.DueAt(s.began)), nil))
		}
		s.Update(func() {
			s.queue.NoteDue("idle", records.Never, records.DueAt(s.began.Add(100*time.Millisecond)), false)
		})
		turns := s.searchFor(time.Minute)
		testutil.Equal(t, len(turns), 2001)
		testutil.Equal(t, slices.Contains(turns, "idle@100ms"), true)
	})
}
