package store_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
	"github.com/vertigo/vertigo/store/postgres"
)

// place is where a service keeps its data.
type place struct {
	open   func() store.Store
	option func() vertigo.Option
}

func placeOf(open func() store.Store) place {
	return place{open, func() vertigo.Option { return vertigo.WithStore(open()) }}
}

func onDisk(t *testing.T) place {
	dir := t.TempDir()
	return placeOf(func() store.Store { return must(disk.Open(dir)) })
}

func onPostgres(t *testing.T) place {
	url := testpostgres.New(t).Database(t)
	return placeOf(func() store.Store { return must(postgres.Open(ctx, url)) })
}

func onJetStream(t *testing.T) place {
	testbroker.Require(t)
	nats := must(embedded.Start(t.TempDir()))
	t.Cleanup(func() { testutil.OK(t, nats.Close()) })
	return place{func() store.Store {
		node := must(cluster.Connect(nats.URL()))
		t.Cleanup(func() { testutil.OK(t, node.Close()) })
		return must(node.OpenStore(ctx))
	}, func() vertigo.Option { return vertigo.WithCluster(must(cluster.Connect(nats.URL()))) }}
}

func copyBetween(t *testing.T, to, from place) error {
	dst, src := to.open(), from.open()
	defer func() {
		testutil.OK(t, dst.Close())
		testutil.OK(t, src.Close())
	}()
	return store.Copy(ctx, dst, src)
}

var (
	wallets = entity.NewKind[int]("wallet")
	deposit = entity.NewMethod[int, int](wallets, "deposit")
	letters = entity.NewKind[int]("letter")
	post    = entity.NewMethod[int, struct{}](letters, "post")
	carts   = shareddata.NewMap[int]("carts")
)

// serve runs the service for the nth time, and checks that it finds what the earlier runs left. It returns the token of a lock.
func serve(t *testing.T, p place, n int) (token uint64) {
	rt := testutil.New(t, p.option())
	defer func() { testutil.OK(t, rt.Close(ctx)) }()
	ctx := testutil.Within(t, rt.Context(), testutil.Patience)
	rt.Deploy(func(ctx *vertigo.Context) error {
		return wallets.Host(ctx, deposit.Handle(func(t *entity.Turn[int], amount int) (int, error) {
			*t.State += amount
			return *t.State, post.Send(t, "statement", n)
		}))
	})
	testutil.Equal(t, must(deposit.Request(ctx, "ada", 100, entity.ID("once"))), 100)
	testutil.Equal(t, must(deposit.Request(ctx, "ada", 1)), 100+n)
	testutil.Equal(t, must(shareddata.NewCounter("runs").Add(ctx, 1)), int64(n))
	testutil.OK(t, carts.Put(ctx, strconv.Itoa(n), n, shareddata.TTL(time.Hour)))
	first, _, err := carts.Get(ctx, "1")
	testutil.OK(t, err)
	testutil.Equal(t, first, 1)
	testutil.OK(t, shareddata.NewLock("report").Do(ctx, func(_ context.Context, given uint64) error {
		token = given
		return nil
	}))
	if n < 3 {
		return token
	}
	posted := make(chan int, 10) // the sends have waited in their inbox, through both copies
	rt.Deploy(func(ctx *vertigo.Context) error {
		return letters.Host(ctx, post.Handle(func(t *entity.Turn[int], run int) (struct{}, error) {
			t.AfterCommit(func(context.Context) { posted <- run })
			return struct{}{}, nil
		}))
	})
	for _, run := range []int{1, 1, 2, 3} {
		testutil.Equal(t, testutil.Receive(t, posted), run)
	}
	return token
}

var sharedPlaces = map[string]func(*testing.T) place{"PostgreSQL": onPostgres, "JetStream": onJetStream}

func TestServiceMovesFromDiskAndBack(t *testing.T) {
	for name, newPlace := range sharedPlaces {
		t.Run(name, func(t *testing.T) {
			first, second, third := onDisk(t), newPlace(t), onDisk(t)
			tokens := []uint64{serve(t, first, 1)}
			floor := records.Encode(&storev1.LockFloor{Format: 1, Token: 1000})
			swept := first.open()
			commit(swept, storage.Put(records.LockFloorKey, floor))
			testutil.OK(t, swept.Close())
			testutil.OK(t, copyBetween(t, second, first))
			testutil.Says(t, copyBetween(t, second, first), "already holds data")
			tokens = append(tokens, serve(t, second, 2))
			testutil.OK(t, copyBetween(t, third, second))
			tokens = append(tokens, serve(t, third, 3))
			if tokens[1] <= 1000 || tokens[1] >= tokens[2] {
				t.Errorf("the lock's tokens were %v, which do not rise", tokens)
			}

			last := third.open()
			defer func() { testutil.OK(t, last.Close()) }()
			testutil.Equal(t, string(get(last, records.LockFloorKey).Value), string(floor))
			if left := get(last, key(storage.MapValues, "carts", "1")).TTL; left < 30*time.Minute || left > 2*time.Hour {
				t.Errorf("a TTL of an hour is now %v", left)
			}
		})
	}
}

func TestCopyRefusesTheStoreOfARunningService(t *testing.T) {
	for name, newPlace := range sharedPlaces {
		t.Run(name, func(t *testing.T) {
			used, other := newPlace(t), onDisk(t)
			serve(t, other, 1)
			rt := testutil.New(t, used.option())
			defer func() { testutil.OK(t, rt.Close(ctx)) }()
			must(shareddata.NewCounter("runs").Add(rt.Context(), 1))
			testutil.Says(t, copyBetween(t, onDisk(t), used), "a node is using the source")
			testutil.Says(t, copyBetween(t, used, other), "a node is using the destination")
		})
	}
}

func TestRuntimeRefusesAnUnfinishedCopy(t *testing.T) {
	dst := store.Memory()
	stopped, stop := context.WithCancel(ctx)
	defer stop()
	testutil.Is(t, store.Copy(stopped, shared(dst, before(2, stop)), filled(4)), context.Canceled)
	testutil.Run(t, func(t *testing.T, rt *testutil.Runtime) {
		testutil.Says(t, testutil.Err(shareddata.NewCounter("runs").Get(rt.Context())), "copy")
	}, vertigo.WithStore(dst))
}

func TestCopyRefusesTheStoreOfAnIdleRuntime(t *testing.T) {
	used := store.Memory()
	testutil.Run(t, func(t *testing.T, rt *testutil.Runtime) {
		must(shareddata.NewCounter("runs").Add(rt.Context(), 1))
		testutil.Says(t, store.Copy(ctx, store.Memory(), used), "source belongs to a runtime")
		testutil.Says(t, store.Copy(ctx, used, filled(1)), "destination belongs to a runtime")
	}, vertigo.WithStore(used))
	testutil.OK(t, store.Copy(ctx, store.Memory(), used))
}
