package bridge_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

// Sockets do not keep virtual time, so these tests run in real time and wait for frames.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type order struct {
	Item  string `json:"item"`
	Count int    `json:"count"`
}

var (
	orders = eventbus.NewAddress[order, string]("orders")
	news   = eventbus.NewTopic[string]("news")
	chat   = eventbus.NewTopic[string]("chat")
)

// site is a verticle with a bridge at /eventbus.
type site struct {
	*testutil.Runtime
	t          *testing.T
	ctx        *vertigo.Context
	deployment *deploy.Deployment
	url        string
}

func newSite(t *testing.T, opts ...bridge.Option) *site { return mount(t, false, nil, opts...) }

func mount(t *testing.T, plain bool, deployed []deploy.Option, opts ...bridge.Option) *site {
	s := &site{Runtime: testutil.New(t, vertigo.WithEventLoops(1)), t: t}
	t.Cleanup(func() { testutil.OK(t, s.Close(context.Background())) })
	s.ctx, s.deployment = s.Instance(deployed...)
	opts = append([]bridge.Option{bridge.PingTimeout(time.Hour)}, opts...) // these clients send no pings
	opts = append(opts, bridge.Inbound(orders), bridge.InboundTopic(chat), bridge.Outbound(chat), bridge.Outbound(news))
	handler := http.StripPrefix("/eventbus", testutil.Must(bridge.New(s.ctx, opts...)))
	if plain {
		plainServer := httptest.NewServer(handler)
		t.Cleanup(plainServer.Close)
		s.url = plainServer.URL + "/eventbus"
	} else {
		listener := testutil.Must(server.ListenHTTP(s.ctx, "127.0.0.1:0", handler, server.Grace(20*time.Millisecond)))
		s.url = "http://" + listener.Addr().String() + "/eventbus"
	}
	return s
}

func onEachServer(t *testing.T, test func(*testing.T, *site), opts ...bridge.Option) {
	t.Run("verticle", func(t *testing.T) { test(t, mount(t, false, nil, opts...)) })
	t.Run("serial verticle", func(t *testing.T) { test(t, mount(t, false, []deploy.Option{deploy.Serial()}, opts...)) })
	t.Run("net/http", func(t *testing.T) { test(t, mount(t, true, nil, opts...)) })
}

// client speaks the plain framing unless it was dialled otherwise.
type client struct {
	t    *testing.T
	conn *websocket.Conn
}

func (s *site) dial(path string, header http.Header) *client {
	s.t.Helper()
	conn, _, err := websocket.Dial(s.t.Context(), s.url+path, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // the library does
	testutil.OK(s.t, err)
	conn.SetReadLimit(-1)
	s.t.Cleanup(func() { _ = conn.CloseNow() })
	return &client{s.t, conn}
}

func (s *site) client() *client { return s.dial("/websocket", nil) }

func (c *client) send(messages ...string) {
	c.t.Helper()
	for _, message := range messages {
		testutil.OK(c.t, c.conn.Write(c.t.Context(), websocket.MessageText, []byte(message)))
	}
}

func (c *client) read() (string, error) {
	_, message, err := c.conn.Read(testutil.Within(c.t, context.Background(), testutil.Patience))
	return string(message), err
}

func (c *client) expect(messages ...string) {
	c.t.Helper()
	for _, want := range messages {
		got, err := c.read()
		testutil.OK(c.t, err)
		testutil.Equal(c.t, got, want)
	}
}

func refusal(body string) string { return `{"type":"err","body":"` + body + `"}` }

// sync returns once the bridge has handled all that the client has sent, and fails if anything else has come.
func (c *client) sync() {
	c.t.Helper()
	c.send(`{}`)
	c.expect(refusal("missing_type"))
}

func (c *client) register(address string) {
	c.t.Helper()
	c.send(`{"type":"register","address":"` + address + `"}`)
	c.sync()
}

type frame struct {
	Type, Address, ReplyAddress, FailureType, Message string
	Body                                              json.RawMessage
}

func (c *client) frame() (f frame) {
	c.t.Helper()
	testutil.OK(c.t, json.Unmarshal([]byte(testutil.Must(c.read())), &f))
	return f
}

func (c *client) expectClose(status websocket.StatusCode) {
	c.t.Helper()
	message, err := c.read()
	if websocket.CloseStatus(err) != status || errors.Is(err, context.DeadlineExceeded) {
		c.t.Errorf("got %q and %v, want the close status %v", message, err, status)
	}
}

const anOrder = `{"type":"send","address":"orders","replyAddress":"r","body":{"item":"tea","count":2}}`

// holdOrders gives the test each message to answer.
func (s *site) holdOrders() <-chan eventbus.Message[order, string] {
	held := make(chan eventbus.Message[order, string], 1000)
	ctx, _ := s.Instance()
	testutil.Must(orders.Consume(ctx, func(m eventbus.Message[order, string]) { held <- m }))
	return held
}
