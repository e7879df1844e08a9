package testlink

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// end is a node with what it has been told.
type end struct {
	*peers.Peers
	node        *Node
	received    testutil.List[uint64]
	interrupted testutil.List[string]
}

func withPair(t *testing.T, test func(t *testing.T, a, b *end)) {
	synctest.Test(t, func(t *testing.T) {
		network := New(1, time.Millisecond)
		ends := []*end{{node: network.Add("a", nil)}, {node: network.Add("b", nil)}}
		for _, e := range ends {
			r := testutil.New(t, vertigo.WithCluster(e.node))
			defer func() { testutil.OK(t, r.Close(t.Context())) }()
			e.Peers = peers.Of(testutil.Must(core.From(r.Ctx)).Runtime())
			e.Receivers.Add(func(_ string, p *packet.Packet) { e.received.Add(p.Answers) })
			e.Interruptions.Add(func(node string, _ error) { e.interrupted.Add(node) })
		}
		test(t, ends[0], ends[1])
	})
}

func (e *end) send(to string, number uint64) error {
	return testutil.Err(e.Send(to, packet.Packet{Kind: packet.EntityPacket, Answers: number}))
}

func TestPacketsStayInOrderAndALossInterruptsBothNodes(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *end) {
		for number := range uint64(8) {
			testutil.OK(t, a.send("b", number))
		}
		time.Sleep(time.Second / 2)
		a.node.CutPair(a.node, b.node, true)
		testutil.OK(t, a.send("b", 8))
		time.Sleep(4 * time.Second)
		testutil.Equal(t, a.Silent("b") && a.Knows("b"), true)
		testutil.Are(t, a.interrupted.All())

		a.node.CutPair(a.node, b.node, false)
		time.Sleep(time.Second)
		testutil.Are(t, b.received.All(), 0, 1, 2, 3, 4, 5, 6, 7)
		testutil.Equal(t, a.interrupted.All()[0]+b.interrupted.All()[0], "ba")
	})
}

func TestAProbeFindsANodeGoneAndItsStoreIsKnownAgainWhenItIsBack(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *end) {
		testutil.Equal(t, testutil.Must(b.AnnounceStore(t.Context(), "one", true)), "")
		b.node.Cut(true)
		testutil.Is(t, b.send("a", 1), peers.ErrDisconnected)
		a.Probe("b")
		time.Sleep(3 * time.Millisecond)
		testutil.Is(t, a.send("b", 1), peers.ErrUnreachable)
		testutil.Are(t, append(a.interrupted.All(), b.interrupted.All()...), "b", "")

		b.node.Cut(false)
		time.Sleep(3 * time.Millisecond)
		testutil.Equal(t, testutil.Must(a.AnnounceStore(t.Context(), "another", true)), "b")
	})
}

func TestAFrozenNodeIsForgottenAndGetsItsPacketsLater(t *testing.T) {
	withPair(t, func(t *testing.T, a, b *end) {
		b.node.Freeze(true)
		testutil.OK(t, a.send("b", 1))
		time.Sleep(membershipTTL + 2*heartbeatPeriod)
		testutil.Equal(t, a.Knows("b"), false)
		testutil.Are(t, b.received.All())

		b.node.Freeze(false)
		time.Sleep(2 * heartbeatPeriod)
		testutil.Equal(t, a.Knows("b"), true)
		testutil.Are(t, b.received.All(), 1)
	})
}
