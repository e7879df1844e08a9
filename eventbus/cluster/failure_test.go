package cluster_test

import (
	"context"
	"errors"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/rig"
)

func connectBare(t *testing.T, url string) *nats.Conn {
	client := rig.Must(nats.Connect(url))
	t.Cleanup(client.Close)
	return client
}

// A node that froze or lost power keeps its subscription for minutes, so nothing sent to it comes back.
func TestANodeJoinsPastOneThatHasGoneSilent(t *testing.T) {
	t.Parallel()
	url := startBroker(t).URL()
	got, silent := collect(join(t, url)), connectBare(t, url)
	rig.Must(silent.SubscribeSync("vertigo.default.v1.silent.*"))
	roll := rig.Must(rig.Must(jetstream.New(silent)).KeyValue(t.Context(), "vertigo_nodes_default"))
	rig.Must(roll.Put(t.Context(), "silent", nil))

	late := join(t, url, cluster.JoinTimeout(30*time.Second))
	rig.OK(t, numbers.Send(late.Ctx, 1))
	rig.Equal(t, <-got, 1)
}

func TestClientOptionsCannotTurnReconnectingOff(t *testing.T) {
	dir := t.TempDir()
	broker := rig.Must(embedded.Start(dir, quiet))
	t.Cleanup(func() { rig.Is(t, broker.Close(), nil) })
	url := broker.URL()
	n := join(t, url, cluster.NATS(nats.NoReconnect()))
	rig.OK(t, broker.Close())
	rig.Eventually(t, "the loss is noticed", func() bool { return !n.link.Stats().Connected })
	broker = rig.Must(embedded.Start(dir, quiet, embedded.Listen(strings.TrimPrefix(url, "nats://"))))
	rig.Eventually(t, "the node is back", func() bool { return n.link.Stats().Connected })
}

func TestANodeStillHearsAfterACodecEndsItsGoroutine(t *testing.T) {
	a, b := pair(t, cluster.WithCodec("celsius", func(celsius) ([]byte, error) { return nil, nil }, func([]byte) (celsius, error) {
		runtime.Goexit() // as t.Fatal does
		return celsius{}, nil
	}))
	got := collect(b)
	rig.Is(t, rig.Err(echoes(a, b, "fatal", celsius{})), cluster.ErrUnreachable)
	rig.OK(t, numbers.Send(a.Ctx, 1))
	rig.Equal(t, <-got, 1)
	rig.Has(t, b.Log(), "broken off")
}

type refusingDialer struct{}

var errRefused = errors.New("refused by the test")

func (refusingDialer) Dial(string, string) (net.Conn, error) { return nil, errRefused }

func TestConnectFailsAtOnceWhereWaitingCannotHelp(t *testing.T) {
	url, patient := startBroker(t).URL(), cluster.JoinTimeout(time.Hour)
	rig.Is(t, rig.Err(cluster.Connect(url, patient, cluster.NATS(nats.SetCustomDialer(refusingDialer{}), nats.RetryOnFailedConnect(true)))), errRefused)
	rig.Says(t, rig.Err(cluster.Connect(url, patient, cluster.Replicas(3))), "lone server")
}

func TestAClosingNodeAccountsForWhatHasReachedIt(t *testing.T) {
	type blob []byte
	url, gate := startBroker(t).URL(), make(chan struct{})
	codec := cluster.WithCodec("blob", func(b blob) ([]byte, error) { return b, nil }, func(data []byte) (blob, error) {
		<-gate
		return data, nil
	})
	a, b, blobs := join(t, url, codec), join(t, url, codec), eventbus.NewTopic[blob]("blobs")
	rig.Must(blobs.Consume(b.Ctx, func(eventbus.Event[blob]) {}))
	observer := connectBare(t, url)
	frames := rig.Must(observer.SubscribeSync("vertigo.default.v1." + b.link.ID() + ".in"))
	rig.OK(t, observer.Flush())

	const count, size = 5, 100 << 10 // a frame each
	for range count {
		rig.OK(t, blobs.Send(a.Ctx, make(blob, size)))
		for len(rig.Must(frames.NextMsg(time.Minute)).Data) < size {
			continue
		}
	}
	closed := make(chan error)
	go func() { closed <- b.Close(context.Background()) }()
	rig.Eventually(t, "it has said that it leaves", func() bool { return a.link.Stats().Peers == 0 })
	close(gate)
	rig.OK(t, <-closed)
	rig.Equal(t, b.Dead.Len(), count)
}

func TestARemoteFailureIsLoggedIfItsRequesterHasGone(t *testing.T) {
	a, b := pair(t)
	kept := make(chan eventbus.Message[int, int], 1)
	rig.Must(double.Consume(b.Ctx, func(m eventbus.Message[int, int]) { kept <- m }))
	ctx, cancel := context.WithCancel(a.Ctx)
	reply := double.RequestAsync(ctx, 1)
	m := <-kept
	cancel()
	rig.Is(t, rig.Err(reply.Await(a.Ctx)), context.Canceled)
	m.Fail(errors.New("the ledger is torn"))
	rig.Eventually(t, "the failure is logged", func() bool { return strings.Contains(a.Log(), "the ledger is torn") })
}

func TestANilFailureStillFailsARemoteRequest(t *testing.T) {
	a, b := pair(t)
	rig.Must(double.Handle(b.Ctx, func(context.Context, int) (int, error) { return 0, (*eventbus.Failure)(nil) }))
	rig.Says(t, rig.Err(double.Request(a.Ctx, 1)), "<nil>")
}
