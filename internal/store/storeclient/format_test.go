package storeclient_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

var (
	olderKey = records.WriterKey("older")
	kindKeys = []storage.Key{records.KindKey("a", false), records.KindKey("a", true), records.KindKey("b", false)}
)

func stored(b storage.Backend, k storage.Key) storage.Record {
	return testutil.Must(b.Get(ctx, []storage.Key{k}))[0]
}

func formatOf(b storage.Backend) uint32 {
	return testutil.Must(records.DecodeMeta(stored(b, metaKey).Value)).GetFormat()
}

// addKinds stores records of format 1, which list the lease "older".
func addKinds(b storage.Backend) {
	member := records.Member{Lease: olderKey.ID}
	o := &records.Owners{Revision: 4, Members: []records.Member{member}}
	o.Shards[9] = records.Ownership{Owner: member, Next: member, Epoch: 3}
	for _, k := range kindKeys {
		testutil.Must(b.Commit(ctx, []storage.Write{storage.Put(k, o.Encode())}))
	}
}

func expectRaised(t *testing.T, b storage.Backend) {
	t.Helper()
	testutil.Equal(t, formatOf(b), 2)
	for _, k := range kindKeys {
		var kind storev1.Kind
		value := stored(b, k).Value
		testutil.OK(t, proto.Unmarshal(value, &kind))
		testutil.Equal(t, kind.GetShards(), 0)
		o := testutil.Must(records.DecodeOwners(value))
		testutil.Equal(t, o.Revision, 5)
		testutil.Equal(t, o.Shards[9].Owner.Lease, olderKey.ID)
	}
}

// commitAsOlder writes the lease's record as release 3dac072 does.
func commitAsOlder(b storage.Backend, revoked bool) {
	writer := &storev1.Writer{Node: "n7", Revoked: revoked}
	testutil.Must(b.Commit(ctx, []storage.Write{storage.Put(olderKey, records.Encode(writer))}))
}

func isRevoked(b storage.Backend) bool {
	return testutil.Must(records.DecodeWriter(olderKey.ID, stored(b, olderKey).Value)).GetRevoked()
}

func TestManyCallersRaiseTheFormatOnce(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		b := f.store.Backend
		addKinds(b)
		testutil.OK(t, f.RequireFormat(ctx, 1))
		testutil.Says(t, f.RequireFormat(ctx, 3), "format 3", "up to 2")
		testutil.Equal(t, f.Seals(), false)
		testutil.Are(t, f.sizes())
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() { testutil.OK(t, f.RequireFormat(ctx, 2)) })
		}
		callers.Wait()
		expectRaised(t, b)
		testutil.Equal(t, f.Seals(), true)

		f.store.FailReads(true)
		f.store.Always(storetest.Fail)
		testutil.OK(t, f.RequireFormat(ctx, 2))
		f.store.FailReads(false)
		f.store.Always(storetest.Pass)
	})
}

func TestNodesRaiseTheFormatAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := storage.NewMemory()
		addKinds(b)
		var nodes sync.WaitGroup
		for range 4 {
			view := storetest.Shared(b)
			r := testutil.New(t, on(view))
			defer func() { testutil.OK(t, r.Close(ctx)) }()
			f := fixtureOf(t, r, view)
			view.Always(storetest.Slow(time.Millisecond))
			nodes.Go(func() { testutil.OK(t, f.RequireFormat(ctx, 2)) })
		}
		nodes.Wait()
		expectRaised(t, b)
	})
}

func TestARaisingThatStopsAtAnyCommitIsFinishedByTheNextClient(t *testing.T) {
	refuse := func([]storage.Write, func() error) error { return storage.ErrRefused }
	for name, viewOf := range map[string]func(storage.Backend) *storetest.Node{"exclusive": storetest.Exclusive, "shared": storetest.Shared} {
		for commits, finished := 0, false; !finished && !t.Failed(); commits++ {
			t.Run(fmt.Sprint(name, " ", commits), func(t *testing.T) {
				b := storage.NewMemory()
				addKinds(b)
				run(t, viewOf(b), func(_ *testing.T, f fixture) {
					f.store.Next(slices.Repeat([]storetest.Fault{storetest.Pass}, commits)...)
					f.store.Always(refuse)
					finished = f.RequireFormat(ctx, 2) == nil
				})
				testutil.Equal(t, finished && commits <= len(kindKeys), false)
				run(t, viewOf(b), func(t *testing.T, f fixture) { testutil.OK(t, f.RequireFormat(ctx, 2)) })
				expectRaised(t, b)
			})
		}
	}
}

func TestARaisedStoreThatIsFullNeedsNoCommit(t *testing.T) {
	b := storage.NewMemory()
	addKinds(b)
	run(t, storetest.Exclusive(b), func(t *testing.T, f fixture) { testutil.OK(t, f.RequireFormat(ctx, 2)) })
	run(t, storetest.Exclusive(b), func(t *testing.T, f fixture) {
		testutil.Equal(t, f.Seals(), true)
		testutil.OK(t, f.RequireFormat(ctx, 2))
		testutil.Are(t, f.sizes())
	})
}

func TestRaisingIsRefusedUntilAnOlderNodeHasClosed(t *testing.T) {
	run(t, shared(), func(t *testing.T, f fixture) {
		b := f.store.Backend
		commitAsOlder(b, false)
		var older sync.WaitGroup
		older.Go(func() {
			for range 3 {
				time.Sleep(time.Second)
				commitAsOlder(b, false)
			}
			commitAsOlder(b, true)
		})
		err := f.RequireFormat(testutil.Within(t, ctx, 2200*time.Millisecond), 2)
		testutil.Is(t, err, storeclient.ErrOlderNode)
		testutil.Says(t, err, "node n7", "3dac072", "upgrade or stop")
		testutil.Equal(t, formatOf(b), 1)
		older.Wait()
		testutil.Takes(t, 0, func() { testutil.OK(t, f.RequireFormat(ctx, 2)) })
		testutil.Equal(t, formatOf(b), 2)
	})
}

func TestRaisingWaitsForAnOlderNodeThatHasDied(t *testing.T) {
	run(t, shared(), func(t *testing.T, f fixture) {
		b := f.store.Backend
		commitAsOlder(b, false)
		testutil.Is(t, f.RequireFormat(testutil.Within(t, ctx, 300*time.Millisecond), 2), context.DeadlineExceeded)
		commitAsOlder(b, false) // its last, which was on its way
		testutil.OK(t, f.RequireFormat(testutil.Within(t, ctx, 7*time.Second), 2))
		testutil.Equal(t, isRevoked(b), true)
	})
}

func TestAnOlderNodeThatOpensDuringTheRaisingIsEvicted(t *testing.T) {
	run(t, shared(), func(t *testing.T, f fixture) {
		b := f.store.Backend
		conflicts := 0
		f.store.Always(func(writes []storage.Write, apply func() error) error {
			last := writes[len(writes)-1].Key
			switch {
			case last == metaKey:
				commitAsOlder(b, false)
				addKinds(b)
			case last == olderKey && conflicts < 3:
				conflicts++
				commitAsOlder(b, false)
			}
			return apply()
		})
		testutil.OK(t, f.RequireFormat(testutil.Within(t, ctx, time.Second), 2))
		expectRaised(t, b)
		testutil.Equal(t, isRevoked(b), true)
	})
}

func TestAnOlderNodeThatHasThawedHoldsUpNobody(t *testing.T) {
	b := storage.NewMemory()
	run(t, storetest.Shared(b), func(t *testing.T, f fixture) { testutil.OK(t, f.RequireFormat(ctx, 2)) })
	commitAsOlder(b, false)
	run(t, storetest.Shared(b), func(t *testing.T, f fixture) {
		testutil.Takes(t, 0, func() { testutil.OK(t, f.RequireFormat(ctx, 2)) })
	})
}

func TestRaisingMakesNoReadForEachMap(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		const maps, readTime = 2000, 10 * time.Millisecond
		b := f.store.Backend
		addKinds(b)
		for i := range maps {
			of := records.MapShapes(fmt.Sprint("a", i))
			testutil.Must(b.Commit(ctx, []storage.Write{storage.Put(storage.Key{Partition: of.Partition, ID: of.ID}, nil)}))
		}
		f.store.DelayReads(readTime)
		defer f.store.DelayReads(0)
		testutil.OK(t, f.RequireFormat(testutil.Within(t, ctx, maps*readTime/4), 2))
		expectRaised(t, b)
	})
}
