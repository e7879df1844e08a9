package cluster_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/wirev1"
)

type fatalBody struct{}

func (*fatalBody) UnmarshalJSON([]byte) error {
	runtime.Goexit() // as t.Fatal does
	return nil
}

func consumeFatal(n node) {
	testutil.Must(eventbus.NewAddress[fatalBody, int]("fatal").Consume(n.Ctx, func(eventbus.Message[fatalBody, int]) {}))
}

func oneWay(address, body string) *wirev1.Envelope {
	return &wirev1.Envelope{Kind: wirev1.Envelope_KIND_SEND, Address: []byte(address), Body: &wirev1.Body{Encoding: "json", Data: []byte(body)}}
}

func TestANodeStillHearsAfterABodyEndsItsGoroutine(t *testing.T) {
	a, b := pair(t)
	got := collect(b)
	consumeFatal(b)
	_, err := eventbus.NewAddress[int, int]("fatal").Request(a.Ctx, 1)
	if !errors.Is(err, cluster.ErrUnreachable) { // as it may be if another frame was right behind the request
		testutil.Is(t, err, eventbus.ErrType)
	}
	testutil.OK(t, numbers.Send(a.Ctx, 1))
	testutil.Equal(t, testutil.Receive(t, got), 1)
	testutil.Has(t, b.Log(), "broken off")
}

func TestGoexitInABodysDecoderCostsNoOtherMessageOfItsFrame(t *testing.T) {
	send, ask := oneWay("fatal", "1"), request("fatal", 7)[0]
	for name, fatal := range map[string][2]*wirev1.Envelope{"a send first": {send, ask}, "a request first": {ask, send}} {
		t.Run(name, func(t *testing.T) {
			url := startBroker(t).URL()
			n := join(t, url)
			got := collect(n)
			consumeFatal(n)
			c := newClient(t, url, n)
			c.send(&wirev1.Frame{Sequence: 1, FlowControl: true, Envelopes: []*wirev1.Envelope{
				oneWay("numbers", "0"), fatal[0], oneWay("numbers", "1"), fatal[1], oneWay("numbers", "2"),
			}})

			answer := c.nextAnswer().GetEnvelopes()[0]
			testutil.Equal(t, answer.GetAnswers(), 7)
			testutil.Has(t, string(answer.GetFailure().GetMessage()), "decoding the body", "Goexit")
			c.send(&wirev1.Frame{Sequence: 2, FlowControl: true, Envelopes: []*wirev1.Envelope{oneWay("numbers", "3")}})
			for want := range 4 {
				testutil.Equal(t, testutil.Receive(t, got), want)
			}
			letter := n.Dead.Await(t, "a dead letter", func(eventbus.DeadLetter) bool { return true })
			testutil.Is(t, letter.Reason, eventbus.ErrType)
			testutil.Equal(t, n.Dead.Len(), 1)
			testutil.Equal(t, n.link.Stats().MissedFrames, 0)
		})
	}
}
