package shareddata_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/store"
)

var (
	numbers = shareddata.NewMap[int]("m")
	counter = shareddata.NewCounter("c")
	mutex   = shareddata.NewLock("l")

	valueKey   = storage.Key{Partition: storage.Partition{Table: storage.MapValues, Name: "m"}, ID: "k"}
	counterKey = storage.Key{Partition: storage.Partition{Table: storage.Counters, Name: "c"}, ID: "counter"}
	lockKey    = storage.Key{Partition: storage.Partition{Table: storage.Locks, Name: "l"}, ID: "lock"}
)

func (n node) record(key storage.Key) storage.Record {
	return testutil.Must(n.store.Backend.Get(context.Background(), []storage.Key{key}))[0]
}

func (n node) put(key storage.Key, data []byte) {
	testutil.Must(n.store.Backend.Commit(context.Background(), []storage.Write{storage.Put(key, data)}))
}

func TestDataOutlivesTheRuntime(t *testing.T) {
	kept, local := store.Memory(), shareddata.NewCounter("c", shareddata.Local())
	for life := 1; life <= 3; life++ {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			testutil.Equal(t, testutil.Must(numbers.Update(r.Ctx, "k", increment)), life)
			testutil.Equal(t, testutil.Must(counter.Add(r.Ctx, 1)), int64(life))
			testutil.Equal(t, testutil.Must(local.Add(r.Ctx, 1)), 1)
			held, token, release := hold(r.Ctx, mutex) // and the runtime closes first, as if it were killed
			testutil.Equal(t, token, uint64(life))
			testutil.OK(t, r.Close(context.Background()))
			testutil.Is(t, held.Err(), context.Canceled)
			release()
		}, vertigo.WithStore(kept))
	}
}

func TestWritesThatWaitTogetherShareACommit(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		n.store.Always(storetest.Slow(time.Millisecond))
		together(n.Runtime, 500, func(ctx context.Context, _ int) {
			testutil.Must(counter.Add(ctx, 1))
			testutil.Must(numbers.Update(ctx, "k", increment))
		})
		holds(t, n.Ctx, numbers, "k", 500)
		testutil.Equal(t, testutil.Must(counter.Get(n.Ctx)), 500)
		if commits := len(n.store.Commits()); commits > 8 {
			t.Errorf("there were %d commits", commits)
		}
	})
}

func TestAWriteCountsIfAndOnlyIfItSucceeds(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		var commits, added, updated atomic.Int64
		n.store.Always(func(writes []storage.Write, apply func() error) error {
			return []storetest.Fault{storetest.Fail, storetest.LoseReply, storetest.Pass}[commits.Add(1)%3](writes, apply)
		})
		count := func(successes *atomic.Int64, err error) {
			if err == nil {
				successes.Add(1)
			} else if !errors.Is(err, storetest.ErrInjected) || errors.Is(err, shareddata.ErrOutcomeUnknown) {
				t.Errorf("got %v", err)
			}
		}
		together(n.Runtime, 10, func(ctx context.Context, _ int) {
			for range 20 {
				count(&added, testutil.Err(counter.Add(ctx, 1)))
				count(&updated, testutil.Err(numbers.Update(ctx, "k", increment)))
			}
		})
		testutil.Equal(t, added.Load()+updated.Load() < 400, true)
		testutil.Equal(t, testutil.Must(counter.Get(n.Ctx)), added.Load())
		holds(t, n.Ctx, numbers, "k", int(updated.Load()))
	})
}

func TestACallerThatGivesUpIsToldWhetherItMayHaveWritten(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		n.store.Next(storetest.Slow(time.Minute))
		testutil.Is(t, testutil.Err(counter.Add(testutil.Within(t, n.Ctx, time.Second), 1)), shareddata.ErrOutcomeUnknown)
		_, err := counter.Add(testutil.Within(t, n.Ctx, time.Second), 10)
		testutil.Is(t, err, context.DeadlineExceeded)
		testutil.Equal(t, errors.Is(err, shareddata.ErrOutcomeUnknown), false)
		testutil.Equal(t, testutil.Must(counter.Add(n.Ctx, 100)), 101)
	})
}

func TestANewerOrDamagedRecordIsLeftAlone(t *testing.T) {
	for _, data := range []string{"\x08\x02", "\x08\x01\x78\x01", "\xff", ""} {
		oneNode(t, func(t *testing.T, n node) {
			for _, key := range []storage.Key{valueKey, counterKey, lockKey} {
				n.put(key, []byte(data))
			}
			_, _, err := numbers.Get(n.Ctx, "k")
			for _, err := range []error{
				err, numbers.Put(n.Ctx, "k", 1), numbers.Delete(n.Ctx, "k"), testutil.Err(numbers.Update(n.Ctx, "k", increment)),
				testutil.Err(counter.Add(n.Ctx, 1)), testutil.Err(counter.Get(n.Ctx)), mutex.Do(n.Ctx, nothing),
			} {
				testutil.Is(t, err, shareddata.ErrSchema)
			}
			testutil.Are(t, keysOf(n.Ctx, numbers), "k")
			testutil.Equal(t, len(n.store.Commits()), 0)
		})
	}
}

func TestAnExpiredEntryLeavesTheStore(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		testutil.OK(t, numbers.Put(n.Ctx, "k", 1, shareddata.TTL(time.Hour)))
		testutil.OK(t, numbers.Put(n.Ctx, "k", 2, shareddata.KeepTTL()))
		testutil.Equal(t, n.record(valueKey).Found, true)
		time.Sleep(2 * time.Hour)
		testutil.Equal(t, n.record(valueKey).Found, false)
	})
}

func TestALockWhoseCommitsFail(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		n.store.Next(storetest.Fail)
		testutil.Is(t, mutex.Do(n.Ctx, func(context.Context, uint64) error { return errMine }), storetest.ErrInjected)
		n.store.Next(storetest.LoseReply, storetest.Fail) // the grant, and its release
		testutil.Equal(t, tokenOf(t, n.Ctx, mutex), 1)

		_, token, release := hold(n.Ctx, mutex)
		testutil.Equal(t, token, 2)
		granted := n.record(lockKey).Version
		time.Sleep(time.Minute) // the first release is tried again, and must not undo the second grant
		testutil.Equal(t, n.record(lockKey).Version, granted)
		release()
	})
}

func TestCloseLetsAcceptedWritesFinish(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		n.store.Next(storetest.Slow(time.Second))
		added := make(chan error)
		go func() { added <- testutil.Err(counter.Add(n.Bind(context.Background()), 1)) }()
		synctest.Wait()
		testutil.OK(t, n.Close(context.Background()))
		testutil.OK(t, <-added)
		testutil.Equal(t, n.record(counterKey).Found, true)
	})
}

func TestTheFirstWriteToAMapDoesNotWaitBehindAFloodOfSends(t *testing.T) {
	oneNode(t, func(t *testing.T, n node) {
		n.store.Always(storetest.Cost{Write: 10 * time.Millisecond}.Fault)
		client := testutil.Must(storeclient.Of(n.Ctx, testutil.Must(core.From(n.Ctx)).Runtime()))
		var senders sync.WaitGroup
		defer senders.Wait()
		for i := range 3000 { // which take the store 30 s
			send := storage.Put(records.At("kind", strconv.Itoa(i)).Inbox("item"), nil)
			senders.Go(func() { testutil.OK(t, client.CommitThen(context.Background(), func() {}, send)) })
		}
		time.Sleep(10 * time.Second)
		testutil.Equal(t, client.Congested(), true)
		testutil.OK(t, shareddata.NewMap[line]("lines").Put(testutil.Within(t, n.Ctx, 5*time.Second), "k", line{1}))
	})
}
