package cluster_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/wirev1"
)

func TestMain(m *testing.M) {
	short.SkipExamples("Example")
	if fuzzing := slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(arg, "-test.fuzz") }); fuzzing {
		os.Exit(m.Run()) // the fuzzer leaves goroutines of its own
	}
	goleak.VerifyTestMain(m)
}

var (
	numbers = eventbus.NewTopic[int]("numbers")
	double  = eventbus.NewAddress[int, int]("double")
	quiet   = embedded.Logger(slog.New(slog.DiscardHandler))
)

// startBroker starts the server that testbroker chooses, or the embedded one if it is given options for that.
func startBroker(t testing.TB, opts ...embedded.Option) interface {
	URL() string
	Close() error
} {
	if len(opts) == 0 {
		return testbroker.Start(t)
	}
	return testbroker.Embedded(t, t.TempDir(), opts...)
}

type node struct {
	*testutil.Runtime
	link *cluster.Node
}

func join(t testing.TB, url string, opts ...cluster.Option) node {
	link := testutil.Must(cluster.Connect(url, opts...))
	r := testutil.New(t, vertigo.WithCluster(link))
	t.Cleanup(func() { testutil.Is(t, r.Close(context.Background()), nil) })
	return node{r, link}
}

func pair(t *testing.T, opts ...cluster.Option) (a, b node) {
	url := startBroker(t).URL()
	return join(t, url, opts...), join(t, url, opts...)
}

func collect(n node, opts ...eventbus.ConsumeOption) <-chan int {
	got := make(chan int, 10_000)
	testutil.Must(numbers.Consume(n.Ctx, func(e eventbus.Event[int]) { got <- e.Body() }, opts...))
	return got
}

func take(ch <-chan int, n int) (got []int) {
	for range n {
		got = append(got, <-ch)
	}
	return got
}

func delivered(err error) bool {
	failure, _ := errors.AsType[*eventbus.Error](err)
	return failure.Delivered
}

func TestSendsAndPublishesKeepTheirOrder(t *testing.T) {
	a, b := pair(t)
	testutil.Is(t, numbers.Send(a.Ctx, 0), eventbus.ErrNoHandlers)
	got := collect(b)
	for i := range 5000 {
		testutil.OK(t, []func(context.Context, int, ...eventbus.SendOption) error{numbers.Send, numbers.Publish}[i%2](a.Ctx, i))
	}
	testutil.Are(t, take(got, 5000), testutil.Count(5000)...)
}

func TestSendRotatesOverEveryConsumerAndPublishReachesEachOnce(t *testing.T) {
	url := startBroker(t).URL()
	a, b := join(t, url), join(t, url)
	inboxes := []<-chan int{collect(a), collect(b), collect(b)}
	hidden := collect(b, eventbus.NoRemote())
	late := join(t, url) // it knows the consumers as soon as it exists
	stranger := join(t, url, cluster.Namespace("other"))
	testutil.Is(t, numbers.Send(stranger.Ctx, 0), eventbus.ErrNoHandlers)
	testutil.Is(t, numbers.Send(late.Ctx, 0, eventbus.LocalOnly()), eventbus.ErrNoHandlers)
	for _, sender := range []node{a, late} {
		for range 6 {
			testutil.OK(t, numbers.Send(sender.Ctx, 1))
		}
		testutil.OK(t, numbers.Publish(sender.Ctx, 2))
		for _, inbox := range inboxes {
			testutil.Are(t, take(inbox, 3), 1, 1, 2)
		}
	}
	sent := b.link.Stats().Sent
	testutil.OK(t, numbers.Publish(b.Ctx, 3, eventbus.LocalOnly()))
	testutil.Are(t, []int{<-hidden, <-inboxes[1], int(b.link.Stats().Sent - sent), a.link.Stats().Peers}, 3, 3, 0, 2)
}

func TestRequestsKeepTheirHeadersDeadlinesAndFailures(t *testing.T) {
	a, b := pair(t)
	const odd = " any text: *.>\r\n\x00\xff "
	address := eventbus.NewAddress[int, string](odd + strings.Repeat("x", 4000))
	testutil.Must(address.Consume(b.Ctx, func(m eventbus.Message[int, string]) {
		deadline, _ := m.Context().Deadline()
		switch m.Body() {
		case 0:
			m.Reply(time.Until(deadline).Round(time.Hour).String(), eventbus.Header(odd, m.Header(odd)))
		case 1:
			m.Fail(fmt.Errorf("wrapped: %w", &eventbus.Failure{Code: -404, Message: "not here"}))
		case 2:
			m.Fail(io.ErrUnexpectedEOF)
		case 3:
			panic("boom")
		case 4:
			m.Reply(strings.Repeat("x", 2<<20))
		case 5:
			if m, err := m.Converse("more"); err == nil {
				m.Reply(fmt.Sprint("deal at ", m.Body()))
			}
		}
	}))
	reply := testutil.Must(address.Converse(a.Ctx, 0, eventbus.Header(odd, odd), eventbus.Timeout(5*time.Hour)))
	testutil.Equal(t, reply.Body()+reply.Header(odd), "5h0m0s"+odd)
	failure, _ := errors.AsType[*eventbus.Failure](testutil.Err(address.Request(a.Ctx, 1)))
	testutil.Equal(t, *failure, eventbus.Failure{Code: -404, Message: "not here"})
	testutil.Says(t, testutil.Err(address.Request(a.Ctx, 2)), "unexpected EOF")
	testutil.Says(t, testutil.Err(address.RequestAsync(a.Ctx, 3).Await(a.Ctx)), "boom")
	testutil.Is(t, testutil.Err(address.Request(a.Ctx, 4)), eventbus.ErrTooLarge)
	testutil.Equal(t, testutil.Must(testutil.Must(address.Converse(a.Ctx, 5)).Converse(7)).Body(), "deal at 7")
	testutil.Equal(t, testutil.Must(address.Request(a.Ctx, 5)), "more")
	testutil.Is(t, testutil.Err(address.Request(a.Ctx, 6, eventbus.Timeout(time.Millisecond))), eventbus.ErrTimeout)
}

type celsius struct{ degrees byte }

func echoes[T any](a, b node, name string, body T) (T, error) {
	testutil.Must(eventbus.NewAddress[T, T](name).Handle(b.Ctx, func(_ context.Context, v T) (T, error) { return v, nil }))
	return eventbus.NewAddress[T, T](name).Request(a.Ctx, body)
}

func TestBodiesTravelAsProtobufJSONOrByCodec(t *testing.T) {
	url := startBroker(t).URL()
	codec := cluster.WithCodec("celsius", func(c celsius) ([]byte, error) { return []byte{c.degrees}, nil },
		func(data []byte) (celsius, error) { return celsius{data[0]}, nil })
	a, b, plain := join(t, url, codec), join(t, url, codec), join(t, url)
	testutil.Equal(t, testutil.Must(echoes(a, b, "proto", wrapperspb.String("x"))).GetValue(), "x")
	testutil.Equal(t, testutil.Must(echoes(a, b, "nil", (*wrapperspb.StringValue)(nil))), nil)
	testutil.Equal(t, testutil.Must(echoes[any](a, b, "any", wrapperspb.Bool(true))).(*wrapperspb.BoolValue).GetValue(), true)
	testutil.Equal(t, testutil.Must(echoes(a, b, "json", struct{ N int64 }{1 << 60})).N, 1<<60)
	testutil.Equal(t, testutil.Must(echoes(a, b, "codec", celsius{21})), celsius{21})

	for want, err := range map[string]error{
		"no codec named":   testutil.Err(echoes(a, plain, "unknown", celsius{21})),
		"unsupported type": testutil.Err(echoes(a, b, "channel", make(chan int))),
		"cannot unmarshal": testutil.Err(eventbus.NewAddress[string, string]("json").Request(a.Ctx, "x")),
		"BoolValue":        testutil.Err(eventbus.NewAddress[any, any]("proto").Request(a.Ctx, wrapperspb.Bool(true))),
	} {
		testutil.Says(t, err, want)
		testutil.Is(t, err, eventbus.ErrType)
		testutil.Equal(t, delivered(err), false)
	}
	err := testutil.Err(echoes(a, b, "large", strings.Repeat("x", 2<<20)))
	testutil.Is(t, err, eventbus.ErrTooLarge)
	testutil.Equal(t, delivered(err), false)
}

func TestAFullOrClosingConsumerAndAClosedNodeSaySo(t *testing.T) {
	a, b := pair(t)
	consumer := testutil.Must(double.Consume(b.Ctx, func(eventbus.Message[int, int]) {}, eventbus.Capacity(1)))
	consumer.Pause()
	held := double.RequestAsync(a.Ctx, 1)
	testutil.Is(t, double.Send(a.Ctx, 2), eventbus.ErrFull)
	testutil.Is(t, testutil.Err(double.Request(a.Ctx, 3)), eventbus.ErrFull)
	testutil.Equal(t, b.Dead.Len(), 0)
	awaitArrivals(t, a, b)
	testutil.OK(t, consumer.Close())
	testutil.Is(t, testutil.Err(held.Await(a.Ctx)), eventbus.ErrGone)

	kept := make(chan struct{})
	testutil.Must(double.Consume(b.Ctx, func(eventbus.Message[int, int]) { close(kept) }))
	held = double.RequestAsync(a.Ctx, 4)
	<-kept
	testutil.OK(t, b.Close(t.Context()))
	testutil.Is(t, testutil.Err(held.Await(a.Ctx)), eventbus.ErrGone)
	testutil.Is(t, testutil.Err(double.Request(a.Ctx, 5)), eventbus.ErrNoHandlers)
}

// awaitAcknowledged waits until n's only peer reports having a version of n's table later than the one given,
// and returns it. Every frame carries that report, so it cannot be missed.
func awaitAcknowledged(t *testing.T, url string, n node, after uint64) uint64 {
	t.Helper()
	client := connectBare(t, url)
	defer client.Close() // while it listens, frames to an absent n do not come back to their sender
	frames := testutil.Must(client.SubscribeSync("vertigo.default.v1." + n.link.ID() + ".in"))
	limit := testutil.Within(t, t.Context(), testutil.Patience)
	var frame wirev1.Frame
	for frame.GetAcknowledged() <= after {
		msg, err := frames.NextMsgWithContext(limit)
		testutil.OK(t, err)
		testutil.OK(t, proto.Unmarshal(msg.Data, &frame))
	}
	return frame.GetAcknowledged()
}

func TestALostBrokerFailsRequestsAndItsReturnMendsEverything(t *testing.T) {
	testbroker.Require(t)
	dir := t.TempDir()
	broker := testutil.Must(embedded.Start(dir, quiet))
	t.Cleanup(func() { testutil.Is(t, broker.Close(), nil) })
	url := broker.URL()
	a, b := join(t, url), join(t, url)
	kept := make(chan struct{})
	testutil.Must(double.Consume(b.Ctx, func(eventbus.Message[int, int]) { close(kept) }))
	held := double.RequestAsync(a.Ctx, 1)
	<-kept
	version := awaitAcknowledged(t, url, b, 0)
	testutil.OK(t, broker.Close())
	testutil.Is(t, testutil.Err(held.Await(a.Ctx)), cluster.ErrDisconnected)
	testutil.Is(t, double.Send(a.Ctx, 2), cluster.ErrDisconnected)
	got := collect(b) // registered while nobody can be told

	broker = testutil.Must(embedded.Start(dir, quiet, embedded.Listen(strings.TrimPrefix(url, "nats://"))))
	a.AwaitLog(connectionBack)
	b.AwaitLog(connectionBack)
	awaitAcknowledged(t, url, b, version)
	testutil.OK(t, numbers.Send(a.Ctx, 3))
	testutil.Equal(t, testutil.Receive(t, got), 3)
}

func TestForeignBytesAreCountedAndAForeignClientIsAnswered(t *testing.T) {
	url := startBroker(t).URL()
	n, client := join(t, url), testutil.Must(nats.Connect(url))
	defer client.Close()
	testutil.Must(double.Handle(n.Ctx, func(_ context.Context, n int) (int, error) { return 2 * n, nil }))
	inbox, subject := testutil.Must(client.SubscribeSync("vertigo.default.v1.other.in")), "vertigo.default.v1."+n.link.ID()+"."
	frame := func(e *wirev1.Envelope) []byte {
		return testutil.Must(proto.Marshal(&wirev1.Frame{Node: "other", FlowControl: true, Envelopes: []*wirev1.Envelope{e}}))
	}
	testutil.OK(t, errors.Join(
		client.Publish(subject+"in", []byte("\xff\xff")), client.Publish(subject+"in", nil), client.Publish(subject+"x", nil),
		client.Publish(subject+"in", frame(&wirev1.Envelope{Kind: 9, Address: []byte("double")})),
		client.Publish(subject+"in", frame(&wirev1.Envelope{
			Kind: wirev1.Envelope_KIND_SEND, Address: []byte("double"), Body: &wirev1.Body{Encoding: "json", Data: []byte("21")},
			ReplyRoute: &wirev1.ReplyRoute{Id: 7, TimeoutNanos: int64(time.Minute)},
		})),
	))
	var answer wirev1.Frame
	for len(answer.GetEnvelopes()) == 0 {
		testutil.OK(t, proto.Unmarshal(testutil.Must(inbox.NextMsg(time.Minute)).Data, &answer))
	}
	testutil.Equal(t, fmt.Sprintf("%d %s", answer.GetEnvelopes()[0].GetAnswers(), answer.GetEnvelopes()[0].GetBody().GetData()), "7 42")
	testutil.Equal(t, n.link.Stats().Malformed, 4)
}

func TestCredentialsTLSAndBadSettings(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	url := startBroker(t, embedded.UserPassword("app", "secret"), embedded.TLS(&tls.Config{Certificates: certified.TLS.Certificates})).URL()
	trusting := cluster.TLS(certified.Client().Transport.(*http.Transport).TLSClientConfig)
	n := join(t, url, trusting, cluster.UserPassword("app", "secret"))
	for want, err := range map[string]error{
		"Authorization":     testutil.Err(cluster.Connect(url, trusting)),
		"URL is empty":      testutil.Err(cluster.Connect(" ")),
		"not valid":         testutil.Err(cluster.Connect("nats://app:secret@127.0.0.1:port")),
		"namespace":         testutil.Err(cluster.Connect(url, cluster.Namespace("a.b"))),
		"another runtime":   testutil.Err(vertigo.New(vertigo.WithCluster(n.link))),
		"node is nil":       testutil.Err(vertigo.New(vertigo.WithCluster((*cluster.Node)(nil)))),
		"needs credentials": testutil.Err(embedded.Start(t.TempDir(), embedded.Listen(":0"))),
		"in use":            testutil.Err(embedded.Start(t.TempDir(), quiet, embedded.Listen(url[strings.Index(url, "//")+2:]))),
		"name is empty":     testutil.Err(embedded.Start("")),
	} {
		testutil.Says(t, err, want)
		testutil.Equal(t, strings.Contains(fmt.Sprint(err), "secret"), false)
	}
	testutil.Equal(t, n.link.Stats().Connected, true)
}

// awaitArrivals returns once what from has sent has reached to: one node's frames arrive in order.
func awaitArrivals(t *testing.T, from, to node) {
	t.Helper()
	marker := eventbus.NewAddress[int, int]("marker")
	consumer := testutil.Must(marker.Handle(to.Ctx, func(_ context.Context, n int) (int, error) { return n, nil }))
	testutil.Must(marker.Request(from.Ctx, 0))
	testutil.OK(t, consumer.Close())
}
