package placement_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/placement"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/internal/timer"
)

var kindKey = records.KindKey("wallet", false)

// node is a Keeper, whose shards only count themselves.
type node struct {
	*placement.Keeper
	runtime *testutil.Runtime
	store   *storetest.Node

	hosted, busy, waiting atomic.Bool
	visits                atomic.Int64 // to the shards
	failures              testutil.List[error]

	mu              sync.Mutex
	owned, promised map[uint16]bool
	served          int
}

func startNode(t *testing.T, backend storage.Backend, hosted bool) *node {
	n := &node{store: storetest.Shared(backend)}
	n.runtime = testutil.New(t, vertigo.WithStore(storage.AsStore(n.store)))
	n.hosted.Store(hosted)
	rt, timers := (*core.Context)(n.runtime.Ctx).Runtime(), new(timer.Queue)
	timers.Init(rt)
	n.Keeper = placement.New(placement.Config{Runtime: rt, Timers: timers, Key: kindKey, Shards: n, Warn: rt.Logger.Warn})
	n.Start(t.Context())
	t.Cleanup(func() {
		timers.Close(core.ErrClosed)
		testutil.OK(t, n.runtime.Close(context.Background()))
	})
	return n
}

func (n *node) Hosted() bool  { return n.hosted.Load() }
func (n *node) Waiting() bool { return n.waiting.Load() }

func (n *node) FailWaiting(_ timer.Instant, cause error) { n.failures.Add(cause) }

func (n *node) Follow(o *records.Owners, lease *storeclient.Lease) {
	n.visits.Add(1)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.owned, n.promised = map[uint16]bool{}, map[uint16]bool{}
	for i, s := range o.Shards {
		if s.Owner.Lease == lease.ID {
			n.owned[uint16(i)] = true
			n.promised[uint16(i)] = s.Next != s.Owner
		}
	}
}

func (n *node) Drained(index uint16, _ uint64) bool {
	n.visits.Add(1)
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.promised[index] && !n.busy.Load()
}

func (n *node) Serve(context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.served = len(n.owned)
	return nil
}

// serving returns how many shards each node serves after so long.
func serving(after time.Duration, nodes ...*node) (counts []int) {
	time.Sleep(after)
	synctest.Wait()
	for _, n := range nodes {
		n.mu.Lock()
		counts = append(counts, n.served)
		n.mu.Unlock()
	}
	return counts
}

func TestANodeThatLeavesKeepsItsShardsUntilTheyHaveDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := storage.NewMemory()
		first := startNode(t, backend, true)
		testutil.OK(t, first.Sync(t.Context()))
		second := startNode(t, backend, true)
		testutil.Are(t, serving(time.Minute, first, second), records.ShardCount, 0)
		testutil.Has(t, second.runtime.Log(), "cannot reach")
		testutil.Are(t, []bool{first.Alone(), second.Alone()}, true, false)

		first.busy.Store(true)
		first.hosted.Store(false)
		testutil.Are(t, serving(time.Minute, first, second), records.ShardCount, 0)
		first.busy.Store(false)
		testutil.Are(t, serving(3*time.Second, first, second), 0, records.ShardCount)
	})
}

func TestTheShardsOfASilentNodeMoveOnceItsLeaseIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := storage.NewMemory()
		first := startNode(t, backend, true)
		testutil.OK(t, first.Sync(t.Context()))
		second := startNode(t, backend, true)
		first.store.Always(storetest.Fail)
		testutil.Are(t, serving(4*time.Second, second), 0)
		testutil.Are(t, serving(4*time.Second, second), records.ShardCount)
		first.store.Always(storetest.Pass)
		testutil.Are(t, serving(time.Minute, first, second), 0, records.ShardCount)
	})
}

func TestCallsThatWaitFailIfThereIsNoHostOrTheRecordIsNotOurs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := storage.NewMemory()
		caller := startNode(t, backend, false)
		testutil.OK(t, caller.Sync(t.Context()))
		testutil.Equal(t, caller.failures.Len(), 0)
		caller.waiting.Store(true)
		testutil.OK(t, caller.Sync(t.Context()))
		testutil.Are(t, caller.failures.All(), placement.ErrNoHost)

		testutil.Must(backend.Commit(t.Context(), []storage.Write{storage.Put(kindKey, []byte("\x08\x01"))}))
		host := startNode(t, backend, true)
		testutil.Is(t, host.Sync(t.Context()), records.ErrSchema)
		testutil.Is(t, host.failures.All()[0], records.ErrSchema)
	})
}

func TestANewOwnersStampsFollowThoseOfTheRecordsWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := storage.NewMemory()
		ahead := &records.Owners{Revision: 1, Clock: uint64(time.Now().Add(time.Hour).UnixNano())}
		testutil.Must(backend.Commit(t.Context(), []storage.Write{storage.Put(kindKey, ahead.Encode())}))
		n := startNode(t, backend, true)
		testutil.OK(t, n.Sync(t.Context()))
		client := testutil.Must(storeclient.Of(t.Context(), (*core.Context)(n.runtime.Ctx).Runtime()))
		testutil.Equal(t, client.Clock(), ahead.Clock)
	})
}

func TestAnIdleKeeperLeavesItsShardsAloneAndSeesAnUnannouncedChangeInASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := storage.NewMemory()
		n := startNode(t, backend, true)
		testutil.Are(t, serving(2500*time.Millisecond, n), records.ShardCount)
		n.visits.Store(0)
		testutil.Are(t, serving(time.Minute, n), records.ShardCount)
		testutil.Equal(t, n.visits.Load(), 0)

		read := func() *records.Owners {
			return testutil.Must(records.DecodeOwners(testutil.Must(backend.Get(t.Context(), []storage.Key{kindKey}))[0].Value))
		}
		changed := read()
		changed.Revision++
		changed.Shards[0] = records.Ownership{}
		testutil.Must(backend.Commit(t.Context(), []storage.Write{storage.Put(kindKey, changed.Encode())}))
		testutil.Must(n.store.Commit(t.Context(), records.CatchUp())) // until then its reads lag
		testutil.Are(t, serving(time.Second, n), records.ShardCount)
		testutil.Equal(t, read().Shards[0].Epoch, changed.Revision+1)
	})
}
