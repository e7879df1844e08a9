package cluster_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// What a node logs about its connection.
const (
	connectionLost = "the connection to NATS is lost"
	connectionBack = "the connection to NATS is back"
)

func connectBare(t *testing.T, url string) *nats.Conn {
	client := testutil.Must(nats.Connect(url))
	t.Cleanup(client.Close)
	return client
}

// A node that froze or lost power keeps its subscription for minutes, so nothing sent to it comes back.
func TestANodeJoinsPastOneThatHasGoneSilent(t *testing.T) {
	t.Parallel()
	url := startBroker(t).URL()
	got, silent := collect(join(t, url)), connectBare(t, url)
	testutil.Must(silent.SubscribeSync("vertigo.default.v1.silent.*"))
	roll := testutil.Must(testutil.Must(jetstream.New(silent)).KeyValue(t.Context(), "vertigo_nodes_default"))
	testutil.Must(roll.Put(t.Context(), "silent", nil))

	late := join(t, url, cluster.JoinTimeout(30*time.Second))
	testutil.OK(t, numbers.Send(late.Ctx, 1))
	testutil.Equal(t, <-got, 1)
}

func TestClientOptionsCannotTurnReconnectingOff(t *testing.T) {
	testbroker.Require(t)
	dir := t.TempDir()
	broker := testutil.Must(embedded.Start(dir, quiet))
	t.Cleanup(func() { testutil.Is(t, broker.Close(), nil) })
	url := broker.URL()
	n := join(t, url, cluster.NATS(nats.NoReconnect()))
	testutil.OK(t, broker.Close())
	n.AwaitLog(connectionLost)
	testutil.Equal(t, n.link.Stats().Connected, false)
	broker = testutil.Must(embedded.Start(dir, quiet, embedded.Listen(strings.TrimPrefix(url, "nats://"))))
	n.AwaitLog(connectionBack)
	testutil.Equal(t, n.link.Stats().Connected, true)
}

type refusingDialer struct{}

var errRefused = errors.New("refused by the test")

func (refusingDialer) Dial(string, string) (net.Conn, error) { return nil, errRefused }

func TestConnectFailsAtOnceWhereWaitingCannotHelp(t *testing.T) {
	url, patient := startBroker(t).URL(), cluster.JoinTimeout(time.Hour)
	testutil.Is(t, testutil.Err(cluster.Connect(url, patient, cluster.NATS(nats.SetCustomDialer(refusingDialer{}), nats.RetryOnFailedConnect(true)))), errRefused)
	testutil.Says(t, testutil.Err(cluster.Connect(url, patient, cluster.Replicas(3))), "lone server")
}

func TestAClosingNodeAccountsForWhatHasReachedIt(t *testing.T) {
	type blob []byte
	url, gate := startBroker(t).URL(), make(chan struct{})
	codec := cluster.WithCodec("blob", func(b blob) ([]byte, error) { return b, nil }, func(data []byte) (blob, error) {
		<-gate
		return data, nil
	})
	a, b, blobs := join(t, url, codec), join(t, url, codec), eventbus.NewTopic[blob]("blobs")
	testutil.Must(blobs.Consume(b.Ctx, func(eventbus.Event[blob]) {}))
	testutil.Must(double.Consume(b.Ctx, func(eventbus.Message[int, int]) {}))
	observer := connectBare(t, url)
	frames := testutil.Must(observer.SubscribeSync("vertigo.default.v1." + b.link.ID() + ".in"))
	testutil.OK(t, observer.Flush())

	const count, size = 5, 100 << 10 // a frame each
	for range count {
		testutil.OK(t, blobs.Send(a.Ctx, make(blob, size)))
		for len(testutil.Must(frames.NextMsg(time.Minute)).Data) < size {
			continue
		}
	}
	unread := double.RequestAsync(a.Ctx, 1)
	closed := make(chan error)
	go func() { closed <- b.Close(context.Background()) }()
	testutil.Is(t, testutil.Err(unread.Await(a.Ctx)), eventbus.ErrGone) // b is held at the gate, so this is when it says that it leaves
	testutil.Equal(t, a.link.Stats().Peers, 0)
	close(gate)
	testutil.OK(t, <-closed)
	testutil.Equal(t, b.Dead.Len(), count)
}

func TestARemoteFailureIsLoggedIfItsRequesterHasGone(t *testing.T) {
	a, b := pair(t)
	kept := make(chan eventbus.Message[int, int], 1)
	testutil.Must(double.Consume(b.Ctx, func(m eventbus.Message[int, int]) { kept <- m }))
	ctx, cancel := context.WithCancel(a.Ctx)
	reply := double.RequestAsync(ctx, 1)
	m := <-kept
	cancel()
	testutil.Is(t, testutil.Err(reply.Await(a.Ctx)), context.Canceled)
	m.Fail(errors.New("the ledger is torn"))
	a.AwaitLog("the ledger is torn")
}

func TestANilFailureStillFailsARemoteRequest(t *testing.T) {
	a, b := pair(t)
	testutil.Must(double.Handle(b.Ctx, func(context.Context, int) (int, error) { return 0, (*eventbus.Failure)(nil) }))
	testutil.Says(t, testutil.Err(double.Request(a.Ctx, 1)), "<nil>")
}
