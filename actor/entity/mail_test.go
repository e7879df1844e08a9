package entity_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testlink"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// virtualSite is nodes in virtual time, on a store whose reads lag.
type virtualSite struct {
	journals
	t          *testing.T
	network    *testlink.Network
	store      *storetest.Replicated
	inboxReads atomic.Int64
	nodes      []*testutil.Runtime
	links      []*testlink.Node
}

// countingReplica counts the bodies of sends that are read back.
type countingReplica struct {
	*storetest.Replica
	inboxReads *atomic.Int64
}

func (r countingReplica) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	for _, key := range keys {
		if key.Table == storage.Inboxes {
			r.inboxReads.Add(1)
		}
	}
	return r.Replica.Get(ctx, keys)
}

func onVirtualSite(t *testing.T, test func(*testing.T, *virtualSite)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &virtualSite{journals: durableJournals, t: t, network: testlink.New(1, time.Millisecond)}
		s.store = &storetest.Replicated{Seed: 1, MaxDelay: time.Millisecond, MaxLag: time.Second}
		test(t, s)
		for _, r := range s.nodes {
			testutil.OK(t, r.Close(context.Background()))
		}
		time.Sleep(2 * time.Second) // protoactor's dead-letter throttle ends
	})
}

func (s *virtualSite) node() *testutil.Runtime {
	name := "node" + strconv.Itoa(len(s.nodes))
	link := s.network.Add(name, countingReplica{s.store.Replica(name), &s.inboxReads})
	r := testutil.New(s.t, vertigo.WithCluster(link), vertigo.WithoutWatchdog())
	s.nodes = append(s.nodes, r)
	s.links = append(s.links, link)
	return r
}

func TestASendToAnotherNodeIsHandedOverAndItsSendersRequestSeesIt(t *testing.T) {
	onVirtualSite(t, func(t *testing.T, s *virtualSite) {
		s.node().Deploy(s.host(nil))
		caller := s.node()
		sendAndRead := func(i int) {
			testutil.OK(t, s.add.Send(caller.Ctx, "a", strconv.Itoa(i)))
			testutil.Equal(t, testutil.Must(s.read.Request(caller.Ctx, "a", struct{}{})), numbered(i+1))
		}
		sendAndRead(0)
		time.Sleep(time.Second)
		before := s.inboxReads.Load()
		for i := 1; i <= 50; i++ {
			sendAndRead(i)
		}
		testutil.Equal(t, s.inboxReads.Load(), before)
	})
}

func TestNoSendOvertakesOneWhoseHandOverWasLost(t *testing.T) {
	onVirtualSite(t, func(t *testing.T, s *virtualSite) {
		s.node().Deploy(s.host(nil))
		caller := s.node()
		testutil.Must(s.add.Request(caller.Ctx, "a", "0"))
		for i := 1; i <= 40; i++ {
			s.network.CutPair(s.links[0], s.links[1], i%4 == 2)
			testutil.OK(t, s.add.Send(caller.Ctx, "a", strconv.Itoa(i)))
			time.Sleep(20 * time.Millisecond)
		}
		time.Sleep(time.Minute)
		testutil.Equal(t, testutil.Must(s.read.Request(caller.Ctx, "a", struct{}{})), numbered(41))
	})
}

func TestOnlyBusyKeysWaitWhileANodeJoins(t *testing.T) {
	onVirtualSite(t, func(t *testing.T, s *virtualSite) {
		whose := entity.NewMethod[struct{}, string](s.kind, "whose")
		host := func(name string) *testutil.Runtime {
			r := s.node()
			r.Deploy(s.host(sleeper, whose.View(func(*journalTurn, struct{}) (string, error) { return name, nil })))
			return r
		}
		first := host("first")
		var calls sync.WaitGroup
		for key := range 500 {
			calls.Go(func() { testutil.Is(t, testutil.Err(s.act.Request(first.Ctx, "busy"+strconv.Itoa(key), "8s")), nil) })
		}
		time.Sleep(time.Second)
		second := host("second")
		for key := range 400 {
			time.Sleep(15 * time.Millisecond)
			calls.Go(func() {
				from, idle := s.nodes[key%2].Ctx, "idle"+strconv.Itoa(key)
				testutil.Is(t, s.add.Send(from, idle, "sent"), nil)
				lines, err := s.read.Request(from, idle, struct{}{}, eventbus.Timeout(200*time.Millisecond))
				testutil.Is(t, err, nil)
				testutil.Equal(t, lines, "sent")
			})
		}
		calls.Wait()
		time.Sleep(time.Second)
		var owners []string
		for key := range 200 {
			owners = append(owners, testutil.Must(whose.Request(second.Ctx, strconv.Itoa(key), struct{}{})))
		}
		testutil.Equal(t, strings.Count(strings.Join(owners, " "), "second") > 70, true)
	})
}

func TestAVerticleIsAnotherSenderOnEachNodeAndTheSameOnItsSuccessor(t *testing.T) {
	onVirtualSite(t, func(t *testing.T, s *virtualSite) {
		host := s.node()
		host.Deploy(s.host(func(_ *journalTurn, line string) error {
			if line == "fails" {
				return errRefusal
			}
			return nil
		}))
		send := func(from *testutil.Runtime, line string) {
			ctx, _ := from.Instance()
			testutil.OK(t, s.act.Send(ctx, "a", line))
		}
		first := s.node()
		send(first, "fails")
		send(s.node(), "beside")
		testutil.OK(t, first.Close(context.Background()))
		time.Sleep(time.Second)
		send(s.node(), "behind")
		time.Sleep(time.Minute)
		testutil.Equal(t, testutil.Must(s.read.Request(host.Ctx, "a", struct{}{})), "beside")
	})
}
