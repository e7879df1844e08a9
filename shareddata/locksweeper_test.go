package shareddata_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/store"
)

// untilSwept is the day for which a store keeps every record at first, and two sweeps.
const untilSwept = 27 * time.Hour

func lockNames(backend storage.Backend) []string {
	names := testutil.Must(backend.Names(context.Background(), storage.Locks))
	return slices.DeleteFunc(names, func(name string) bool { return name == records.LockFloorKey.Name })
}

func (n node) putFloor(token uint64, nextSweep time.Time) {
	n.put(records.LockFloorKey, records.Encode(&storev1.LockFloor{Format: 1, Token: token, NextSweep: nextSweep.UnixNano()}))
}

func TestLocksWithGeneratedNamesLeaveNothing(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		tokens := make([]uint64, 300)
		for _, wait := range []time.Duration{untilSwept, 3 * time.Hour} {
			for i, last := range tokens {
				for range 1 + i%3 {
					tokens[i] = tokenOf(t, n.Ctx, shareddata.NewLock(strconv.Itoa(i)))
					testutil.Equal(t, tokens[i] > last, true)
				}
			}
			time.Sleep(time.Hour)
			testutil.Equal(t, len(lockNames(n.store.Backend)), len(tokens))
			time.Sleep(wait)
			testutil.Are(t, lockNames(n.store.Backend))
		}
		commits := len(n.store.Commits())
		time.Sleep(untilSwept)
		testutil.Equal(t, len(n.store.Commits()), commits)
	})
}

func TestASweepRemovesOnlyWhatNobodyUses(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		n.put(records.LockKey("old"), records.Encode(&storev1.Lock{Format: 1, Token: 70}))
		n.put(records.LockKey("dead"), records.Encode(&storev1.Lock{Format: 1, Token: 90, Holder: "gone", Waiting: []string{"too"}}))
		n.put(records.LockKey("newer"), records.Encode(&storev1.Lock{Format: 2}))
		_, _, release := hold(n.Ctx, shareddata.NewLock("held"))
		defer release()
		time.Sleep(24 * time.Hour)
		testutil.Are(t, lockNames(n.store.Backend), "dead", "held", "newer", "old")
		tokenOf(t, n.Ctx, mutex)
		for range 10 {
			time.Sleep(50 * time.Minute)
			testutil.Equal(t, n.record(lockKey).Found, true)
			tokenOf(t, n.Ctx, mutex)
		}
		testutil.Are(t, lockNames(n.store.Backend), "held", "l", "newer")
		testutil.Equal(t, tokenOf(t, n.Ctx, shareddata.NewLock("dead")) > 90, true)
	})
}

func TestTokensRiseInACopyOfASweptStore(t *testing.T) {
	source := store.Memory()
	var last uint64
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		for range 3 {
			last = tokenOf(t, r.Ctx, mutex)
		}
		time.Sleep(untilSwept)
	}, vertigo.WithStore(source))
	copied := store.Memory()
	testutil.OK(t, store.Copy(t.Context(), copied, source))
	testutil.Are(t, lockNames(copied.Backend()))
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) { // and its clock has run back
		testutil.Equal(t, tokenOf(t, r.Ctx, mutex) > last, true)
	}, vertigo.WithStore(copied))
}

func TestAGrantThatOutlastsAWholeRecordRepeatsNoToken(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		testutil.Must(counter.Add(a.Ctx, 1)) // which stores its lease
		var others uint64
		a.store.Next(func(_ []storage.Write, apply func() error) error { // a has found no record
			others = tokenOf(t, b.Ctx, mutex)
			b.putFloor(others, time.Now())
			testutil.Must(b.store.Backend.Commit(b.Ctx, []storage.Write{storage.Delete(lockKey)}))
			return apply()
		})
		token := tokenOf(t, a.Ctx, mutex)
		testutil.Equal(t, others, 1)
		testutil.Equal(t, token, 2)
	})
}

// Such a record is left by the previous release, or by a node that died before it had checked its grant.
func TestARecordBelowTheFloorGivesATokenAboveIt(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		n.putFloor(40, time.Now())
		n.put(lockKey, records.Encode(&storev1.Lock{Format: 1, Token: 1, Holder: "gone"}))
		testutil.Equal(t, tokenOf(t, n.Ctx, mutex), 41)
	})
}

func TestASweepSparesALockThatIsTakenMeanwhile(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		a.putFloor(1, time.Now())
		a.put(lockKey, records.Encode(&storev1.Lock{Format: 1, Token: 1}))
		tokenOf(t, a.Ctx, shareddata.NewLock("other"))
		taken := make(chan uint64, 1)
		a.store.Always(func(writes []storage.Write, apply func() error) error {
			if slices.ContainsFunc(writes, func(w storage.Write) bool { return w.Key == lockKey }) {
				a.store.Always(storetest.Pass)
				taken <- tokenOf(t, b.Ctx, mutex)
			}
			return apply()
		})
		token := <-taken
		time.Sleep(time.Second)
		testutil.Equal(t, a.lockRecord(t).GetToken(), token)
	})
}

func TestASweepThatWasPutOffByAWrongClockStillComes(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		n.putFloor(0, time.Now().AddDate(10, 0, 0))
		tokenOf(t, n.Ctx, mutex)
		time.Sleep(untilSwept)
		testutil.Are(t, lockNames(n.store.Backend))
	})
}

func TestAFailedSweepIsMadeUpFor(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		tokenOf(t, n.Ctx, mutex)
		n.store.Always(storetest.Fail)
		time.Sleep(untilSwept)
		testutil.Has(t, n.Log(), "could not be removed")
		n.store.Always(storetest.Pass)
		time.Sleep(untilSwept + time.Hour)
		testutil.Are(t, lockNames(n.store.Backend))
	})
}

func TestNothingIsRemovedBesideANodeOfThePreviousRelease(t *testing.T) {
	for name, id := range map[string]string{"in a cluster": "old", "outside any": ""} {
		t.Run(name, func(t *testing.T) {
			oneNode(t, func(t *testing.T, n node) {
				n.putFloor(0, time.Now())
				n.put(records.WriterKey("old"), records.Encode(&storev1.Writer{Commit: 1, Node: id}))
				tokenOf(t, n.Ctx, mutex)
				time.Sleep(2 * untilSwept)
				n.put(records.WriterKey("old"), records.Encode(&storev1.Writer{Commit: 2, Node: id, Revoked: true}))
				time.Sleep(23 * time.Hour)
				testutil.Are(t, lockNames(n.store.Backend), "l")
				time.Sleep(4 * time.Hour)
				testutil.Are(t, lockNames(n.store.Backend))
			})
		})
	}
}
