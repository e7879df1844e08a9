package storeclient_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// bus stands in for a node's link to a cluster. All its nodes know each other, until one is lost.
type bus struct {
	core.Cluster
	id      string
	lost    *sync.Map
	backend storage.Backend
	rt      *core.Runtime
}

func (b *bus) Link() core.Cluster                                 { return b }
func (b *bus) NodeID() string                                     { return b.id }
func (b *bus) Connected() bool                                    { return b.Knows(b.id) }
func (b *bus) Probe(string)                                       {}
func (b *bus) Announce(string, packet.Consumers)                  {}
func (b *bus) AwaitAnnounced(context.Context) error               { return nil }
func (b *bus) Withdraw(context.Context)                           {}
func (b *bus) Close(context.Context)                              {}
func (b *bus) OpenStore(context.Context) (storage.Backend, error) { return b.backend, nil }

func (b *bus) Attach(rt *core.Runtime, _ packet.LocalBus) error {
	b.rt = rt
	return nil
}

func (b *bus) Knows(node string) bool {
	_, lost := b.lost.Load(node)
	return !lost
}

func (b *bus) interrupt(node string) {
	for _, tell := range peers.Of(b.rt).Interruptions.List() {
		(*tell)(node, nil)
	}
}

type node struct {
	fixture
	*bus
}

// twoNodes runs test once each node has seen the other's lease, half-way through a round.
func twoNodes(t *testing.T, test func(t *testing.T, a, b node)) {
	synctest.Test(t, func(t *testing.T) {
		backend, lost := storage.NewMemory(), new(sync.Map)
		var nodes []node
		for _, id := range []string{"a", "b"} {
			view := storetest.Shared(backend)
			link := &bus{id: id, lost: lost, backend: view}
			r := testutil.New(t, vertigo.WithCluster(link))
			defer func() { testutil.OK(t, r.Close(ctx)) }()
			nodes = append(nodes, node{fixtureOf(t, r, view), link})
		}
		time.Sleep(1500 * time.Millisecond)
		test(t, nodes[0], nodes[1])
	})
}

func (n node) holds(l *storeclient.Lease) bool { return testutil.Must(n.Holds(ctx, l.ID)) }

// freeze holds the node's commits, before or after the next is applied, until thaw.
func (n node) freeze(applied bool) (thaw func()) {
	thawed := make(chan struct{})
	n.store.Next(func(_ []storage.Write, apply func() error) error {
		if applied {
			_ = apply() // its reply is lost
			<-thawed
			return storetest.ErrInjected
		}
		<-thawed
		return apply()
	})
	return func() { close(thawed) }
}

func (n node) leaseChanged() <-chan struct{} {
	changed := make(chan struct{}, 8)
	n.LeaseChanges.Add(func() { changed <- struct{}{} })
	return changed
}

func TestIdleNodesKeepTheirLeases(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		lease, contact := b.Lease(), b.Contact()
		time.Sleep(time.Minute)
		testutil.Equal(t, a.holds(lease) && b.Lease() == lease, true)
		testutil.OK(t, contact.Err())
	})
}

func TestASilentNodeIsFencedAndJoinsAnew(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		old, contact, began := b.Lease(), b.Contact(), time.Now()
		thaw := b.freeze(false)
		turn := b.submit(&storeclient.Chain{Lease: old}, put("state", "stale"))
		plain := b.submit(nil, put("plain", "tried again"))
		<-a.leaseChanged()
		testutil.Equal(t, time.Since(began) > 4*time.Second && time.Since(began) < 6*time.Second, true)
		testutil.Equal(t, a.holds(old), false)
		synctest.Wait()
		testutil.Is(t, contact.Err(), context.Canceled) // though it cannot know yet

		thaw()
		testutil.Is(t, <-turn, storeclient.ErrLeaseLost)
		testutil.OK(t, <-plain)
		testutil.Equal(t, b.record("state").Found, false)
		testutil.Is(t, old.Context.Err(), context.Canceled)
		testutil.OK(t, b.Contact().Err())
		testutil.Are(t, []bool{b.holds(old), a.holds(b.Lease())}, false, true)
	})
}

func TestARevokedNodeFindsOutHowItsLastCommitEnded(t *testing.T) {
	for frozen, want := range map[time.Duration]error{time.Minute: nil, time.Hour: storeclient.ErrUnknown} {
		twoNodes(t, func(t *testing.T, a, b node) {
			old := b.Lease()
			time.AfterFunc(frozen, b.freeze(true))
			testutil.Is(t, b.Commit(ctx, put("a", "once").If(0)), want)
			testutil.Equal(t, b.Lease() != old && !a.holds(old), true)
		})
	}
}

func TestAnOutageOfTheStoreEndsNoLease(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		lease := b.Lease()
		for i, n := range []node{a, b} {
			n.store.Always(storetest.Fail)
			n.store.FailReads(true)
			time.AfterFunc(time.Minute+time.Duration(i)*2*time.Second, func() {
				n.store.Always(storetest.Pass)
				n.store.FailReads(false)
			})
		}
		testutil.OK(t, <-b.submit(&storeclient.Chain{Lease: lease}, put("a", "1")))
		time.Sleep(time.Minute)
		testutil.Equal(t, a.holds(lease), true)
	})
}

func TestANodeThatTheBusHasLostIsRevokedAtOnceAndOnlyOnce(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		old, changed := b.Lease(), a.leaseChanged()
		b.Observe(uint64(time.Now().Add(time.Hour).UnixNano()))
		stamp := b.Stamp()
		testutil.OK(t, b.Commit(ctx, put("since the last round", "")))
		a.lost.Store("b", true)
		testutil.Takes(t, 0, func() {
			a.interrupt("b")
			<-changed
		})
		testutil.Equal(t, a.Stamp() > stamp, true)
		time.Sleep(2 * time.Second)
		next := b.Lease()
		time.Sleep(time.Minute)
		testutil.Are(t, []bool{a.holds(old), a.holds(next)}, false, true)
	})
}

func TestNodesThatReconnectDoNotRevokeEachOther(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		lease := b.Lease()
		a.interrupt("")
		a.lost.Store("b", true)
		a.interrupt("b")
		time.Sleep(2 * time.Second)
		a.lost.Clear()
		time.Sleep(time.Minute)
		testutil.Equal(t, a.holds(lease), true)
	})
}

func TestACloseEndsTheLeaseAndItsRecordIsRemovedInTime(t *testing.T) {
	twoNodes(t, func(t *testing.T, a, b node) {
		lease := b.Lease()
		testutil.OK(t, b.fixture.rt.Close(ctx))
		time.Sleep(time.Second)
		testutil.Equal(t, a.holds(lease), false)
		time.Sleep(11 * time.Minute)
		testutil.Equal(t, len(testutil.Must(a.Keys(ctx, storage.Range{Partition: storage.Partition{Table: storage.Writers}}))), 1)
	})
}

func TestAnIdleNodeClosesPromptlyWhileTheStoreIsDown(t *testing.T) {
	twoNodes(t, func(t *testing.T, _, b node) {
		b.store.Always(storetest.Fail)
		time.Sleep(time.Minute)
		testutil.Takes(t, time.Second, func() { testutil.OK(t, b.fixture.rt.Close(ctx)) })
	})
}

func TestANodeWithAnotherStoreIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &bus{id: "a", lost: new(sync.Map), backend: shared()}
		r := testutil.New(t, vertigo.WithCluster(link))
		defer func() { testutil.OK(t, r.Close(ctx)) }()
		peers.Of(link.rt).NoteAddress("b", "\x00vertigo.store.other", true)
		testutil.Says(t, testutil.Err(clientOf(r)), "node b of this cluster uses another store")
		peers.Of(link.rt).NoteAddress("b", "\x00vertigo.store.other", false)
		testutil.Must(clientOf(r))
	})
}

func TestAStoreThatIsHalfCopiedIsRefused(t *testing.T) {
	view := shared()
	write(view, storage.Put(storage.Key{Partition: metaKey.Partition, ID: "copying"}, nil))
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Says(t, testutil.Err(clientOf(r)), "has not finished")
	}, on(view))
}
