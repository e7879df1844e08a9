package shareddata_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/shareddata"
)

func onBoth(a, b node, n int, fn func(ctx context.Context, node int)) {
	var both sync.WaitGroup
	for i, each := range []node{a, b} {
		both.Go(func() { together(each.Runtime, n, func(ctx context.Context, _ int) { fn(ctx, i) }) })
	}
	both.Wait()
}

func (n node) leaseKey() storage.Key {
	client := testutil.Must(storeclient.Of(n.Ctx, testutil.Must(core.From(n.Ctx)).Runtime()))
	return storage.Key{Partition: storage.Partition{Table: storage.Writers}, ID: client.Lease().ID}
}

func (n node) lockRecord(t *testing.T) *storev1.Lock {
	lock := new(storev1.Lock)
	testutil.OK(t, proto.Unmarshal(n.record(lockKey).Value, lock))
	return lock
}

// Each of b's calls follows a read of its own that a has since made stale.
func TestNoResultComesFromAStaleRead(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		lacks(t, b.Ctx, numbers, "k")
		testutil.OK(t, numbers.Put(a.Ctx, "k", 1))
		holds(t, b.Ctx, numbers, "k", 1)

		testutil.OK(t, numbers.Delete(a.Ctx, "k"))
		_, stored, _ := numbers.PutIfAbsent(b.Ctx, "k", 2)
		testutil.Equal(t, stored, true)

		holds(t, b.Ctx, numbers, "k", 2)
		testutil.OK(t, numbers.Put(a.Ctx, "k", 3))
		testutil.Equal(t, 4, testutil.Must(numbers.Update(b.Ctx, "k", func(old int, _ bool) (int, error) {
			if old != 3 {
				return 0, errMine
			}
			return 4, nil
		})))

		lacks(t, b.Ctx, numbers, "other")
		testutil.OK(t, numbers.Put(a.Ctx, "other", 1))
		testutil.OK(t, numbers.Delete(b.Ctx, "other"))
		testutil.Are(t, keysOf(a.Ctx, numbers), "k")

		testutil.Must(counter.Get(b.Ctx))
		testutil.Must(counter.Add(a.Ctx, 1))
		testutil.Equal(t, testutil.Must(counter.CompareAndSet(b.Ctx, 1, 2)), true)
	})
}

func TestTwoNodesLoseAndRepeatNoWrite(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		testutil.Must(counter.Get(a.Ctx))
		testutil.Must(counter.Get(b.Ctx))
		var commits atomic.Int64
		faults := []storetest.Fault{storetest.Fail, storetest.Pass, storetest.Pass, storetest.LoseReply, storetest.Pass, storetest.Pass, storetest.Pass}
		for _, n := range []node{a, b} {
			n.store.Always(func(writes []storage.Write, apply func() error) error {
				time.Sleep(time.Millisecond)
				return faults[commits.Add(1)%int64(len(faults))](writes, apply)
			})
		}
		var sums sync.Map
		var added, updated atomic.Int64
		onBoth(a, b, 20, func(ctx context.Context, _ int) {
			for range 10 {
				if sum, err := counter.Add(ctx, 1); err == nil {
					_, repeated := sums.LoadOrStore(sum, true)
					testutil.Equal(t, repeated, false)
					added.Add(1)
				}
				if _, err := numbers.Update(ctx, "k", increment); err == nil {
					updated.Add(1)
				}
			}
		})
		a.store.Always(storetest.Pass)
		testutil.Equal(t, min(added.Load(), updated.Load()) > 200, true)
		testutil.Equal(t, testutil.Must(counter.Get(a.Ctx)), added.Load())
		holds(t, a.Ctx, numbers, "k", int(updated.Load()))
	})
}

func TestNodesTakeTurnsAtALock(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		var inside atomic.Int64
		var turns testutil.List[int]
		onBoth(a, b, 20, func(ctx context.Context, node int) {
			testutil.OK(t, mutex.Do(ctx, func(ctx context.Context, token uint64) error {
				defer inside.Add(-1)
				testutil.Equal(t, inside.Add(1), 1)
				turns.Add(node)
				testutil.Equal(t, token, uint64(turns.Len()))
				return vertigo.Sleep(ctx, time.Second)
			}))
		})
		for i, node := range turns.All() {
			testutil.Equal(t, node, (turns.All()[0]+i)%2)
		}
	})
}

func TestAReleaseIsTriedUntilItSucceeds(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		ctx, cancel := context.WithCancel(a.Ctx)
		_, _, release := hold(ctx, mutex)
		a.store.Always(func(writes []storage.Write, apply func() error) error {
			if len(writes) == 1 { // its lease is renewed
				return apply()
			}
			return storage.ErrRefused
		})
		cancel()
		release()
		testutil.Is(t, mutex.Do(testutil.Within(t, b.Ctx, time.Minute), nothing), context.DeadlineExceeded)
		testutil.Has(t, a.Log(), "could not be released")
		a.store.Always(storetest.Pass)
		testutil.Equal(t, tokenOf(t, b.Ctx, mutex), 2)
	})
}

func TestAGrantThatNobodyWaitsForIsReleased(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		testutil.Must(counter.Add(a.Ctx, 1)) // which stores its lease
		a.store.Next(storetest.Slow(2 * time.Second))
		err := mutex.Do(testutil.Within(t, a.Ctx, time.Second), func(context.Context, uint64) error { return errMine })
		testutil.Is(t, err, context.DeadlineExceeded)
		testutil.Equal(t, errors.Is(err, shareddata.ErrOutcomeUnknown), false)
		time.Sleep(2 * time.Second)
		testutil.Takes(t, 0, func() { testutil.Equal(t, tokenOf(t, b.Ctx, mutex), 2) })
	})
}

func TestANodeThatGivesUpLeavesTheLine(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		_, _, release := hold(a.Ctx, mutex)
		testutil.Is(t, mutex.Do(testutil.Within(t, b.Ctx, time.Second), nothing), context.DeadlineExceeded)
		time.Sleep(time.Second)
		release()
		testutil.Takes(t, 0, func() { tokenOf(t, a.Ctx, mutex) })
		commits := len(b.store.Commits())
		time.Sleep(time.Minute)
		for _, writes := range b.store.Commits()[commits:] {
			testutil.Equal(t, len(writes), 1) // the renewal of its lease
		}
	})
}

func TestAStalledWaiterLosesItsTurn(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		testutil.Must(counter.Add(b.Ctx, 1)) // which stores its lease
		a.put(lockKey, records.Encode(&storev1.Lock{Format: 1, Token: 7, Waiting: []string{"gone", b.leaseKey().ID}}))
		began := time.Now()
		testutil.Equal(t, tokenOf(t, a.Ctx, mutex), 8)
		testutil.Equal(t, time.Since(began).Truncate(time.Second), 2*time.Second)
		testutil.Are(t, a.lockRecord(t).GetWaiting())
	})
}

func TestALockIsFreeOnceItsHoldersLeaseIsOver(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		testutil.Must(counter.Add(b.Ctx, 1))
		lease := b.leaseKey()
		a.put(lockKey, records.Encode(&storev1.Lock{Format: 1, Token: 7, Holder: lease.ID}))
		// Leases are read each second. At the very instant of a read, either could come first.
		time.AfterFunc(time.Minute-time.Second/2, func() { a.put(lease, records.Encode(&storev1.Writer{Revoked: true})) })
		began := time.Now()
		testutil.Equal(t, tokenOf(t, a.Ctx, mutex), 8)
		testutil.Equal(t, time.Since(began).Truncate(time.Second), time.Minute)
	})
}

func TestAHolderThatIsCutOffFromTheStoreIsToldAndLosesTheLock(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		held, token, release := hold(a.Ctx, mutex)
		a.store.Always(storetest.Fail)
		next := tokenOf(t, b.Ctx, mutex)
		testutil.Equal(t, next, token+1)
		testutil.Is(t, context.Cause(held), storeclient.ErrLeaseLost)
		a.store.Always(storetest.Pass)
		release()
		testutil.Equal(t, tokenOf(t, a.Ctx, mutex) > next, true)
	})
}

func TestANewHoldersLeaseIsNotTakenForGone(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		testutil.Must(b.store.Get(b.Ctx, []storage.Key{a.leaseKey()})) // b's replica has yet to hear of it
		_, _, release := hold(a.Ctx, mutex)
		defer release()
		testutil.Is(t, mutex.Do(testutil.Within(t, b.Ctx, time.Second), nothing), context.DeadlineExceeded)
	})
}

func TestClosingANodeReleasesItsLocks(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		go func() {
			_ = mutex.Do(a.Bind(context.Background()), func(ctx context.Context, _ uint64) error { // b shows the outcome
				<-ctx.Done()
				time.Sleep(time.Millisecond)
				return nil
			})
		}()
		time.Sleep(time.Second)
		testutil.OK(t, a.Close(context.Background()))
		testutil.Takes(t, 0, func() { testutil.Equal(t, tokenOf(t, b.Ctx, mutex), 2) })
	})
}

func TestAnEntryThatIsRenewedInTimeNeverSeemsExpired(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		lacks(t, b.Ctx, numbers, "k")
		testutil.OK(t, numbers.Put(a.Ctx, "k", 1, shareddata.TTL(time.Second)))
		b.store.DelayReads(2 * time.Second)
		time.AfterFunc(time.Second-1, func() { testutil.OK(t, numbers.Put(a.Ctx, "k", 1)) })
		holds(t, b.Ctx, numbers, "k", 1)
	})
}
