package cluster

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// FuzzFrames gives a live node frames as its subscription would. It must count each that does not decode,
// and must never panic or let a handler see a body of another type.
func FuzzFrames(f *testing.F) {
	testbroker.Require(f)
	discard := slog.New(slog.DiscardHandler)
	broker := testutil.Must(embedded.Start(f.TempDir(), embedded.Logger(discard)))
	node := testutil.Must(Connect(broker.URL()))
	rt := testutil.Must(vertigo.New(vertigo.WithCluster(node), vertigo.WithLogger(discard), vertigo.WithPanicHandler(func(err error) { f.Error(err) })))
	f.Cleanup(func() { testutil.Is(f, errors.Join(rt.Close(context.Background()), broker.Close()), nil) })
	testutil.Must(eventbus.NewAddress[*wirev1.Header, int]("a").Handle(rt.Context(),
		func(_ context.Context, h *wirev1.Header) (int, error) { return len(h.GetName()), nil }))

	for kind := range packet.AnswerPacket + 1 {
		f.Add(testutil.Must(proto.Marshal(&wirev1.Frame{
			Node: "n", FlowControl: true, Sequence: uint64(kind), Table: &wirev1.Table{Routes: []*wirev1.Route{{Address: []byte("a"), Consumers: 1}}, Last: true},
			Envelopes: []*wirev1.Envelope{
				envelopeOf(&packet.Packet{Kind: kind, Address: "a", ID: 1, Timeout: 1e6, Body: packet.Encoded{Encoding: "protobuf", Type: "vertigo.wire.v1.Header"}}),
				envelopeOf(&packet.Packet{Kind: kind, Address: "a", Headers: []packet.Header{{Name: "h"}}, Body: packet.Encoded{Encoding: "json", Data: []byte("{}")}}),
				envelopeOf(&packet.Packet{Kind: kind, Answers: 1, Failure: &packet.Failure{Cause: 99}}),
			},
		})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := node.Stats().Malformed
		node.link.receive(&nats.Msg{Subject: "in", Data: data})
		if proto.Unmarshal(data, new(wirev1.Frame)) != nil {
			testutil.Equal(t, node.Stats().Malformed > before, true) // once, or once for each bad envelope
		}
	})
}
