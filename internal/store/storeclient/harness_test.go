package storeclient_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	ctx     = context.Background()
	metaKey = storage.Key{Partition: storage.Partition{Table: storage.Meta}, ID: "store"}
)

// fixture is a runtime's client, and its view of the store.
type fixture struct {
	*storeclient.Client
	rt    *testutil.Runtime
	store *storetest.Node
	setUp int // commits
}

func exclusive() *storetest.Node { return storetest.Exclusive(storage.NewMemory()) }

func shared() *storetest.Node { return storetest.Shared(storage.NewMemory()) }

func on(view *storetest.Node) vertigo.Option { return vertigo.WithStore(storage.AsStore(view)) }

func clientOf(r *testutil.Runtime) (*storeclient.Client, error) {
	return storeclient.Of(ctx, testutil.Must(core.From(r.Ctx)).Runtime())
}

func run(t *testing.T, view *storetest.Node, test func(*testing.T, fixture)) {
	t.Helper()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		test(t, fixtureOf(t, r, view))
	}, on(view))
}

// fixtureOf stores the lease, if the store is shared.
func fixtureOf(t *testing.T, r *testutil.Runtime, view *storetest.Node) fixture {
	c := testutil.Must(clientOf(r))
	testutil.OK(t, c.Commit(ctx))
	return fixture{c, r, view, len(view.Commits())}
}

func runOnBoth(t *testing.T, test func(*testing.T, fixture)) {
	t.Run("exclusive", func(t *testing.T) { run(t, exclusive(), test) })
	t.Run("shared", func(t *testing.T) { run(t, shared(), test) })
}

func key(id string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.MapValues, Name: "m"}, ID: id}
}

func put(id, value string) storage.Write { return storage.Put(key(id), []byte(value)) }

// record reads past the client and its view.
func (f fixture) record(id string) storage.Record {
	return testutil.Must(f.store.Backend.Get(ctx, []storage.Key{key(id)}))[0]
}

func (f fixture) value(id string) string { return string(f.record(id).Value) }

func (f fixture) submit(chain *storeclient.Chain, writes ...storage.Write) <-chan error {
	done := make(chan error, 1)
	f.Submit(&storeclient.Change{Writes: writes, Chain: chain, Done: func(err error) { done <- err }})
	return done
}

// stall keeps the committer in one commit until resume, so that what is submitted meanwhile forms a group.
func (f fixture) stall() (resume func()) {
	resumed := make(chan struct{})
	f.store.Next(func(_ []storage.Write, apply func() error) error {
		<-resumed
		return apply()
	})
	f.submit(nil, put("stall", ""))
	synctest.Wait()
	return func() { close(resumed) }
}

// sizes returns the number of writes in each commit, with the lease's record and without the store's.
func (f fixture) sizes() (sizes []int) {
	for _, writes := range f.store.Commits()[f.setUp:] {
		sizes = append(sizes, len(slices.DeleteFunc(slices.Clone(writes), func(w storage.Write) bool { return w.Key == metaKey })))
	}
	return sizes
}
