package delivery_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

func TestASendThatIsHandedOverIsNotRead(t *testing.T) {
	withShard(t, script(nil), func(t *testing.T, s *shard) {
		s.send("key", 0, "a1", "a2", "b1")
		testutil.Are(t, s.turnsAfter(time.Hour), "a1@0s", "b1@0s", "a2@0s")
		testutil.Equal(t, s.reads.Load(), 0)
	})
}

func TestASendThatIsHandedOverInDoubtFollowsThoseInTheStore(t *testing.T) {
	withShard(t, script(nil), func(t *testing.T, s *shard) {
		s.store("key", 0, "a1")
		s.kind.Doubt()
		s.send("key", 0, "a2")
		testutil.Are(t, s.turnsAfter(time.Hour), "a1@0s", "a2@0s")
	})
}

func TestASendThatIsHandedOverLateHasOneTurn(t *testing.T) {
	withShard(t, script(nil), func(t *testing.T, s *shard) {
		id := s.store("key", 0, "a1")
		s.searchFor(time.Minute)
		s.Update(func() { s.queue.HandLate("key", id, &storev1.Message{Body: []byte("a1")}) })
		testutil.Are(t, s.turnsAfter(time.Hour), "a1@0s")
	})
}

func TestASendThatFailsHoldsUpOnlyItsSender(t *testing.T) {
	outcomes := script(map[string][]delivery.Outcome{"b1": {delivery.Failed}, "c1": {delivery.Parked}, "d1": {delivery.Unreadable}})
	withShard(t, outcomes, func(t *testing.T, s *shard) {
		s.store("key", 0, "b1", "a1", "c1", "d1", "b2", "d2", "c2", "a2")
		testutil.Are(t, s.searchFor(time.Hour), "b1@0s", "a1@0s", "c1@0s", "d1@0s", "a2@0s", "c2@0s", "b1@100ms", "b2@100ms", "d1@1m0s", "d2@1m0s")
	})
}

func TestAHealthySendWaitsForOneRetryAtMostAndReadsNothing(t *testing.T) {
	failing := func(name string) delivery.Outcome {
		time.Sleep(time.Millisecond)
		if name == "healthy" {
			return delivery.Done
		}
		return delivery.Failed
	}
	withShard(t, failing, func(t *testing.T, s *shard) {
		for i := range 3000 {
			s.send("key", 0, fmt.Sprint(i, "-"))
		}
		before := len(s.turnsAfter(5 * time.Second))
		s.send("key", 0, "healthy")
		testutil.Equal(t, slices.Contains([]int{0, 1}, placeOf(s.turnsAfter(time.Second), "healthy")-before), true)
	})
}

func TestADamagedSendIsOfferedAsSuchAndHoldsUpNobody(t *testing.T) {
	withShard(t, script(nil), func(t *testing.T, s *shard) {
		s.damaged = s.store("key", 0, "a1")
		s.store("key", 0, "b1", "a2")
		testutil.Are(t, s.searchFor(time.Hour), "unreadable@0s", "b1@0s", "a2@0s")
	})
}

func TestNoSendOvertakesOneThatHasHadNoOutcome(t *testing.T) {
	outcomes := script(map[string][]delivery.Outcome{"a1": {delivery.Skipped, delivery.StoreFailed, delivery.StoreFailed}})
	withShard(t, outcomes, func(t *testing.T, s *shard) {
		s.store("key", 0, "a1", "a2")
		testutil.Are(t, s.searchFor(time.Hour), "a1@0s", "a1@0s", "a1@100ms", "a1@300ms", "a2@300ms")
	})
}

func TestALongLineHoldsUpNoOtherSenderAndStaysInTheStore(t *testing.T) {
	withShard(t, slowly, func(t *testing.T, s *shard) {
		s.send("key", 500<<10, numbered("a", 40)...)
		s.send("key", 0, "b")
		testutil.Equal(t, s.kind.Bytes() < 5<<20, true)
		turns := s.turnsAfter(time.Minute)
		testutil.Equal(t, len(turns), 41)
		testutil.Equal(t, placeOf(turns, "b") <= 2, true)
	})
}

func TestInboxesTakeTurnsHoweverManyHaveABacklog(t *testing.T) {
	withShard(t, slowly, func(t *testing.T, s *shard) {
		const keys, each = 1500, 20
		for key := range keys {
			s.store(fmt.Sprintf("%04d", key), 0, numbered(fmt.Sprint(key, "-"), each)...)
		}
		var most int64
		for s.searchFor(0); s.turns.Len() < keys*each && time.Since(s.began) < time.Hour; time.Sleep(time.Second) {
			most = max(most, s.kind.Bytes())
		}
		testutil.Equal(t, s.turns.Len(), keys*each)
		if place := placeOf(s.turns.All(), fmt.Sprint(keys-1, "-0")); most > 8<<20 || place > keys*each/3 {
			t.Errorf("they took %d bytes, and the last key's first turn came after %d others", most, place)
		}
	})
}

func TestEveryKeysMailIsFoundOnceTheStoreIsBack(t *testing.T) {
	withShard(t, script(nil), func(t *testing.T, s *shard) {
		for i := range 1000 {
			s.store(fmt.Sprint(i), 0, "a")
		}
		s.readsFail.Store(true)
		testutil.Equal(t, len(s.searchFor(time.Minute)), 0)
		s.readsFail.Store(false)
		testutil.Equal(t, len(s.turnsAfter(delivery.AfterStoreFailure.Longest+time.Second)), 1000)
	})
}

func TestWhatWasReadBeforeAResetIsNotOffered(t *testing.T) {
	withShard(t, script(nil), func(t *testing.T, s *shard) {
		first := s.store("key", 0, "a1")
		s.store("key", 0, "a2")
		s.searchFor(2500 * time.Microsecond) // the bodies are on their way
		s.Update(s.queue.Reset)
		s.write(storage.Delete(theShard.At("key").Inbox(first))) // as another owner would
		testutil.Are(t, s.searchFor(time.Minute), "a2@0s")
	})
}

func TestAWaiterPassesAfterItsSendersEarlierSendsOrOnceTheyAreStuck(t *testing.T) {
	withShard(t, script(map[string][]delivery.Outcome{"b1": {delivery.Unreadable}}), func(t *testing.T, s *shard) {
		s.store("key", 0, "a1", "a2", "b1", "b2")
		s.kind.Doubt()
		s.Update(func() {
			for _, sender := range []string{"a", "b", "c"} {
				s.queue.Await("key", senderOf(sender), s.stamps, false, func(error) { s.turns.Add(sender + " passes") })
			}
		})
		s.store("key", 0, "a3")
		testutil.Are(t, s.searchFor(time.Second), "c passes", "a1@0s", "b1@0s", "b passes", "a2@0s", "a passes", "a3@0s")
	})
}

// Each send has a turn that ends it, once and in its sender's order, whatever is lost, fails or does not fit.
func TestRandomTraffic(t *testing.T) {
	for seed := range uint64(12) {
		turnDice, dice := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
		done, sent := map[string]int{}, map[string]int{}
		outcomeOf := func(name string) delivery.Outcome {
			time.Sleep(time.Duration(turnDice.IntN(300)) * time.Microsecond)
			if outcome := delivery.Outcome(turnDice.IntN(100)); outcome > delivery.Parked && outcome <= delivery.PutOff || outcome == delivery.Failed {
				return outcome
			}
			line, number, _ := strings.Cut(name, "-")
			if number != strconv.Itoa(done[line]) {
				t.Errorf("seed %d: %s came after %d of its line", seed, name, done[line])
			}
			done[line]++
			return delivery.Done
		}
		withShard(t, outcomeOf, func(t *testing.T, s *shard) {
			keys, senders := 1+dice.IntN(30), 1+dice.IntN(5)
			for range 600 {
				key := strconv.Itoa(dice.IntN(keys))
				line := fmt.Sprint(key, ".", dice.IntN(senders))
				name, size := fmt.Sprint(line, "-", sent[line]), max(dice.IntN(20)-17, 0)*200<<10
				sent[line]++
				sendByChance(s, dice, key, name, size)
				time.Sleep(time.Duration(dice.IntN(3)) * 100 * time.Microsecond)
			}
			s.readsFail.Store(false)
			s.turnsAfter(24 * time.Hour)
			if !maps.Equal(done, sent) {
				t.Errorf("seed %d: these were done: %v, and these sent: %v", seed, done, sent)
			}
		})
	}
}

func sendByChance(s *shard, dice *rand.Rand, key, name string, size int) {
	switch dice.IntN(40) {
	case 0: // its hand-over is lost, which the next shows
		s.store(key, size, name)
		s.kind.Doubt()
		doubts, _ := s.kind.Doubts()
		s.Update(s.queue.Overflow)
		s.kind.Resolve(doubts)
	case 1, 2:
		s.store(key, size, name)
		s.Update(func() { s.queue.Note(key, senderOf(name)) })
	case 3:
		s.readsFail.Store(dice.IntN(4) == 0)
		fallthrough
	default:
		s.send(key, size, name)
	}
}
