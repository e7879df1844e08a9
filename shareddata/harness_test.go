package shareddata_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/store"
)

var errMine = errors.New("mine")

func on(backend storage.Backend) vertigo.Option { return vertigo.WithStore(storage.AsStore(backend)) }

// everywhere runs test once for each place where data can live, given the options that choose it.
func everywhere(t *testing.T, test func(*testing.T, *testutil.Runtime, []shareddata.Option)) {
	run := func(name string, opts []shareddata.Option, runtime ...vertigo.Option) {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, r *testutil.Runtime) { test(t, r, opts) }, runtime...)
		})
	}
	run("no store", nil)
	run("local", []shareddata.Option{shareddata.Local()}, vertigo.WithStore(store.Memory()))
	run("store", nil, vertigo.WithStore(store.Memory()))
	run("shared store", nil, on(storetest.Shared(storage.NewMemory())))
}

// node is a runtime with its view of a store.
type node struct {
	*testutil.Runtime
	store *storetest.Node
}

func oneNode(t *testing.T, test func(*testing.T, node)) {
	view := storetest.Exclusive(storage.NewMemory())
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) { test(t, node{r, view}) }, on(view))
}

func twoNodes(t *testing.T, test func(t *testing.T, a, b node)) {
	backend := storage.NewMemory()
	first, second := storetest.Shared(backend), storetest.Shared(backend)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		other := testutil.New(t, on(second))
		defer func() { testutil.OK(t, other.Close(context.Background())) }()
		test(t, node{r, first}, node{other, second})
	}, on(first))
}

// together calls fn n times at once, as tasks of several instances, and waits for them.
func together(r *testutil.Runtime, n int, fn func(ctx context.Context, i int)) {
	var instances [3]*vertigo.Context
	for i := range instances {
		instances[i], _ = r.Instance()
	}
	var all sync.WaitGroup
	for i := range n {
		ctx := instances[i%len(instances)]
		all.Go(func() { r.In(ctx, func() { fn(ctx, i) }) })
	}
	all.Wait()
}

func holds[V comparable](t *testing.T, ctx context.Context, m shareddata.Map[V], key string, want V) {
	t.Helper()
	if got, ok, err := m.Get(ctx, key); got != want || !ok || err != nil {
		t.Errorf("%q has %v, %v, %v; want %v", key, got, ok, err, want)
	}
}

func lacks[V any](t *testing.T, ctx context.Context, m shareddata.Map[V], key string) {
	t.Helper()
	if got, ok, err := m.Get(ctx, key); ok || err != nil {
		t.Errorf("%q has %v, %v, %v; want nothing", key, got, ok, err)
	}
}

func keysOf[V any](ctx context.Context, m shareddata.Map[V]) (keys []string) {
	for key, err := range m.Keys(ctx) {
		keys = append(keys, testutil.Must(key, err))
	}
	slices.Sort(keys)
	return keys
}

func increment(old int, _ bool) (int, error) { return old + 1, nil }

func nothing(context.Context, uint64) error { return nil }

func tokenOf(t *testing.T, ctx context.Context, lock shareddata.Lock) (token uint64) {
	t.Helper()
	testutil.OK(t, lock.Do(ctx, func(_ context.Context, given uint64) error {
		token = given
		return nil
	}))
	return token
}

// hold takes a lock, and keeps it until release is called.
func hold(ctx context.Context, lock shareddata.Lock) (held context.Context, token uint64, release func()) {
	taken, over, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		_ = lock.Do(ctx, func(ctx context.Context, given uint64) error { // if it fails, the bubble deadlocks
			held, token = ctx, given
			close(taken)
			<-over
			return nil
		})
	}()
	<-taken
	return held, token, func() {
		close(over)
		<-done
	}
}
