package storeclient_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

func write(view *storetest.Node, writes ...storage.Write) {
	testutil.Must(view.Backend.Commit(ctx, writes))
}

func TestOpening(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Is(t, testutil.Err(clientOf(r)), storeclient.ErrNoStore)
	})
	view := exclusive()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Says(t, testutil.Err(vertigo.New(on(view))), "another runtime")
		view.FailReads(true)
		testutil.Is(t, testutil.Err(clientOf(r)), storetest.ErrInjected)
		view.FailReads(false)
		write(view, storage.Put(metaKey, []byte("\xff")))
		testutil.Says(t, testutil.Err(clientOf(r)), "damaged")
		write(view, storage.Put(metaKey, records.Encode(&storev1.Meta{Format: 3})))
		testutil.Says(t, testutil.Err(clientOf(r)), "format 3")
		write(view, storage.Delete(metaKey))
		testutil.Equal(t, testutil.Must(clientOf(r)), testutil.Must(clientOf(r)))
		testutil.Equal(t, len(view.Commits()), 0)
	}, on(view))
}

func TestARestartEndsTheLeaseAndStampsStillRise(t *testing.T) {
	view, lease, stamp := exclusive(), "", ""
	for life := range 2 {
		run(t, view, func(t *testing.T, f fixture) {
			time.Sleep(time.Duration(1-life) * time.Hour) // the second life's clock is behind
			testutil.Equal(t, testutil.Must(f.Holds(ctx, lease)), false)
			lease = f.Lease().ID
			testutil.Equal(t, testutil.Must(f.Holds(ctx, lease)), true)
			for range 3 {
				next := f.Stamp()
				testutil.Equal(t, next[:8] > stamp && len(next) == records.StampSize, true)
				stamp = next
			}
			testutil.OK(t, f.Commit(ctx, put("a", "")))
		})
	}
}

func TestCatchUpShowsAnotherNodesCommit(t *testing.T) {
	run(t, shared(), func(t *testing.T, f fixture) {
		testutil.Must(f.Get(ctx, key("a")))
		write(f.store, put("a", "1"))
		testutil.Equal(t, testutil.Must(f.Get(ctx, key("a"))).Found, false)
		testutil.OK(t, f.CatchUp(ctx))
		testutil.Equal(t, testutil.Must(f.Get(ctx, key("a"))).Found, true)
	})
	run(t, exclusive(), func(t *testing.T, f fixture) {
		testutil.OK(t, f.CatchUp(ctx))
		testutil.OK(t, f.Commit(ctx))
		testutil.Are(t, f.sizes())
	})
}

func TestEachOfManyReadsGetsItsOwnRecord(t *testing.T) {
	run(t, exclusive(), func(t *testing.T, f fixture) {
		f.store.DelayReads(time.Second)
		var all sync.WaitGroup
		began := time.Now()
		for i := range 1000 {
			id := strconv.Itoa(i)
			write(f.store, put(id, id))
			all.Go(func() { testutil.Equal(t, string(testutil.Must(f.Get(ctx, key(id))).Value), id) })
		}
		all.Wait()
		testutil.Equal(t, time.Since(began) <= 2*time.Second, true)
	})
}

func TestASharedStoreIsReadAgainForAWhile(t *testing.T) {
	run(t, shared(), func(t *testing.T, f fixture) {
		f.store.FailReads(true)
		testutil.Is(t, testutil.Err(f.Get(ctx, key("a"))), storetest.ErrInjected)
		testutil.Is(t, testutil.Err(f.Get(testutil.Within(t, ctx, time.Second), key("a"))), context.DeadlineExceeded)
		time.AfterFunc(10*time.Second, func() { f.store.FailReads(false) })
		testutil.Equal(t, len(testutil.Must(f.GetEach(ctx, key("a"), key("b")))), 2)
	})
}

// silent is a backend whose Keys waits for as long as it may.
type silent struct {
	storage.Backend
	calls atomic.Int32
}

func (s *silent) Keys(ctx context.Context, _ storage.Range) ([]storage.Key, error) {
	s.calls.Add(1)
	<-ctx.Done()
	return nil, storetest.ErrInjected
}

func TestSlowListingsHoldUpNoLoadAndEndWithTheirCallers(t *testing.T) {
	for readers, listings := range map[int]int32{0: 6, 4: 2} {
		backend := &silent{Backend: storage.NewMemory()}
		run(t, storetest.New(backend, storage.Traits{RetriesReads: true, Readers: readers}), func(t *testing.T, f fixture) {
			var callers sync.WaitGroup
			for range 16 {
				callers.Go(func() {
					testutil.Is(t, testutil.Err(f.Keys(testutil.Within(t, ctx, 4*time.Second), storage.Range{})), context.DeadlineExceeded)
				})
			}
			synctest.Wait()
			testutil.Takes(t, 0, func() { testutil.Must(f.Get(ctx, key("a"))) })
			callers.Wait()
			time.Sleep(time.Minute)
			testutil.Equal(t, backend.calls.Load(), listings)
		})
	}
}

func TestOneLayerRepeatsAReadWithTheSamePatience(t *testing.T) {
	for retries, calls := range map[bool]int32{false: 3, true: 1} {
		backend := &silent{Backend: storage.NewMemory()}
		run(t, storetest.New(backend, storage.Traits{RetriesReads: retries}), func(t *testing.T, f fixture) {
			began := time.Now()
			testutil.Is(t, testutil.Err(f.Keys(ctx, storage.Range{})), storetest.ErrInjected)
			testutil.Equal(t, time.Since(began).Round(time.Second), 15*time.Second)
			testutil.Equal(t, backend.calls.Load(), calls)
		})
	}
}

func TestPagesYieldsEveryKeyOfEveryShard(t *testing.T) {
	run(t, exclusive(), func(t *testing.T, f fixture) {
		writes := make([]storage.Write, 10_002)
		for i := range writes {
			writes[i] = put(fmt.Sprintf("%05d", i), "")
		}
		writes[len(writes)-1].Key.Shard = 9
		write(f.store, writes...)
		seen := 0
		for page, err := range f.Pages(ctx, storage.MapValues, "m") {
			for _, key := range testutil.Must(page, err) {
				testutil.Equal(t, key, writes[seen].Key)
				seen++
			}
		}
		testutil.Equal(t, seen, len(writes))
	})
}

func TestRecordsYieldsEveryRecordOfEveryShard(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		writes := make([]storage.Write, 12) // more than one page holds
		for i := range writes {
			writes[i] = storage.Put(key(fmt.Sprintf("%02d", i)), make([]byte, storage.MaxValue-i))
		}
		writes[len(writes)-1].Key.Shard = 9
		write(f.store, writes...)
		seen := 0
		for e, err := range f.Records(ctx, storage.MapValues, "m") {
			testutil.OK(t, err)
			testutil.Equal(t, e.Key, writes[seen].Key)
			testutil.Equal(t, len(e.Value), len(writes[seen].Value))
			seen++
		}
		testutil.Equal(t, seen, len(writes))

		f.store.FailReads(true)
		var errs []error
		for _, err := range f.Records(ctx, storage.MapValues, "m") {
			errs = append(errs, err)
		}
		testutil.Equal(t, len(errs), 1)
		testutil.Is(t, errs[0], storetest.ErrInjected)
	})
}

func TestExpiredRecordsAreSwept(t *testing.T) {
	expiring := func(id string, ttl time.Duration) storage.Write {
		w := put(id, "")
		w.TTL = ttl
		return w
	}
	run(t, exclusive(), func(t *testing.T, f fixture) {
		write(f.store, expiring("from an earlier life", time.Second))
		time.Sleep(2 * time.Minute)
		testutil.Equal(t, f.record("from an earlier life").Found, false)

		testutil.OK(t, f.Commit(ctx, expiring("late", time.Hour), put("never", "")))
		var many []storage.Write
		for i := range 2500 { // more than one call of Sweep removes
			many = append(many, expiring(strconv.Itoa(i), time.Second))
		}
		testutil.OK(t, f.Commit(ctx, many...))
		left := func() int { return len(testutil.Must(f.Keys(ctx, storage.Range{Partition: key("").Partition}))) }
		time.Sleep(2 * time.Minute)
		testutil.Equal(t, left(), 2)
		time.Sleep(time.Hour)
		testutil.Equal(t, left(), 1)
	})
}

func TestHoldsOnASharedStore(t *testing.T) {
	run(t, shared(), func(t *testing.T, f fixture) {
		holds := func(id string, record []byte) (bool, error) {
			write(f.store, storage.Put(storage.Key{Partition: storage.Partition{Table: storage.Writers}, ID: id}, record))
			return f.Holds(ctx, id)
		}
		testutil.Equal(t, testutil.Must(f.Holds(ctx, "unknown")), false)
		testutil.Equal(t, testutil.Must(holds("live", records.Encode(&storev1.Writer{Commit: 1}))), true)
		testutil.Equal(t, testutil.Must(holds("revoked", records.Encode(&storev1.Writer{Revoked: true}))), false)
		testutil.Says(t, testutil.Err(holds("broken", []byte("\xff"))), "damaged")
	})
}
