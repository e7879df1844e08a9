package cluster_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// client speaks to one node as a program in another language would.
type client struct {
	t     *testing.T
	conn  *nats.Conn
	inbox *nats.Subscription
	to    string
}

func newClient(t *testing.T, url string, to node) client {
	conn := connectBare(t, url)
	inbox := testutil.Must(conn.SubscribeSync("vertigo.default.v1.client.in"))
	return client{t, conn, inbox, "vertigo.default.v1." + to.link.ID() + ".in"}
}

func (c client) send(frame *wirev1.Frame) {
	frame.Node = "client"
	testutil.OK(c.t, c.conn.Publish(c.to, testutil.Must(proto.Marshal(frame))))
}

func (c client) next() *wirev1.Frame {
	frame := new(wirev1.Frame)
	testutil.OK(c.t, proto.Unmarshal(testutil.Must(c.inbox.NextMsg(testutil.Patience)).Data, frame))
	return frame
}

// nextAnswer returns the next frame that has an envelope.
func (c client) nextAnswer() *wirev1.Frame {
	for {
		if frame := c.next(); len(frame.GetEnvelopes()) > 0 {
			return frame
		}
	}
}

func request(address string, id uint64) []*wirev1.Envelope {
	return []*wirev1.Envelope{{
		Kind: wirev1.Envelope_KIND_SEND, Address: []byte(address), Body: &wirev1.Body{Encoding: "json", Data: []byte("1")},
		ReplyRoute: &wirev1.ReplyRoute{Id: id, TimeoutNanos: int64(time.Minute)},
	}}
}

func TestTheLeastFlowControlKeepsAnswersComing(t *testing.T) {
	url := startBroker(t).URL()
	n := join(t, url)
	testutil.Must(eventbus.NewAddress[int, string]("large").Handle(n.Ctx, func(context.Context, int) (string, error) {
		return strings.Repeat("x", 512<<10), nil
	}))
	c := newClient(t, url, n)
	var received uint64
	for id := uint64(1); id <= 12; id++ { // more than the largest window
		c.send(&wirev1.Frame{Sequence: id, FlowControl: true, Received: received, Envelopes: request("large", id)})
		answer := c.nextAnswer()
		testutil.Equal(t, answer.GetEnvelopes()[0].GetAnswers(), id)
		received = answer.GetSequence()
	}
	c.send(&wirev1.Frame{FlowControl: true, Leaving: true})
}

func TestASenderWithoutFlowControlIsTurnedAway(t *testing.T) {
	t.Parallel()
	url := startBroker(t).URL()
	n := join(t, url)
	got := collect(n)
	c := newClient(t, url, n)
	members := testutil.Must(testutil.Must(jetstream.New(c.conn)).KeyValue(t.Context(), "vertigo_nodes_default"))
	testutil.Must(members.Put(t.Context(), "client", nil))
	table := &wirev1.Table{First: true, Last: true, Version: 1, Routes: []*wirev1.Route{{Address: []byte("double"), Consumers: 1}}}
	c.send(&wirev1.Frame{Sequence: 1, WantsTable: true, Table: table, Envelopes: request("numbers", 1)})
	n.AwaitLog("a node is refused")

	frame := c.next()
	for ; !frame.GetMissed(); frame = c.next() {
		testutil.Equal(t, frame.GetAcknowledged(), 0)
	}
	want := &wirev1.Frame{Node: n.link.ID(), FlowControl: true, Missed: true, Table: &wirev1.Table{First: true, Last: true}}
	if !proto.Equal(frame, want) {
		t.Errorf("the client was sent %v, want %v", frame, want)
	}
	testutil.Is(t, double.Send(n.Ctx, 1), eventbus.ErrNoHandlers)
	testutil.Equal(t, n.link.Stats().Peers, 0)
	testutil.Equal(t, n.link.Stats().Malformed, 1)
	testutil.Equal(t, len(got), 0)
}
