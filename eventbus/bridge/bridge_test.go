package bridge_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/internal/testing/testproto"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestRequestsAndEventsPassWithTheirHeaders(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *site) {
		testutil.Must(orders.Consume(s.ctx, func(m eventbus.Message[order, string]) { // on the bridge's own verticle
			m.Reply(fmt.Sprint(m.Body(), m.Header("a"), m.Header("n"), m.Header("baggage")),
				eventbus.Header("h", "1"), eventbus.Header("h", "2"), eventbus.Header("baggage", "secret=1"))
		}))
		c, other := s.client(), s.client()
		c.send(`{"type":"send","address":"orders","replyAddress":"r","body":{"item":"té"},"headers":{"a":"x","n":7,"Baggage":"b=1"}}`)
		c.expect(`{"type":"rec","address":"r","body":"{té 0}x7","headers":{"h":["1","2"]}}`)

		c.register("chat")
		other.register("chat")
		c.send(`{"type":"publish","address":"chat","body":"hi","headers":{"k":"v"}}`)
		for _, c := range []*client{c, other} {
			c.expect(`{"type":"rec","address":"chat","body":"hi","headers":{"k":"v"}}`)
		}
		testutil.OK(t, errors.Join(chat.Send(s.Ctx, "one"), chat.Send(s.Ctx, "two")))
		testutil.Are(t, []string{string(c.frame().Body), string(other.frame().Body)}, `"one"`, `"two"`)

		other.send(`{"type":"unregister","address":"chat"}`, `{"type":"unregister","address":"chat"}`)
		other.sync()
		testutil.OK(t, chat.Publish(s.Ctx, "bye"))
		testutil.Equal(t, string(c.frame().Body), `"bye"`)
		other.sync()
	})
}

func TestSendsAndRequestsKeepTheirOrder(t *testing.T) {
	s := newSite(t)
	held, c := s.holdOrders(), s.client()
	for n := range 150 {
		c.send(fmt.Sprintf(`{"type":"send","address":"orders","replyAddress":%q,"body":{"count":%d}}`, strings.Repeat("r", n%2), n))
	}
	for n := range 150 {
		m := testutil.Receive(t, held)
		testutil.Equal(t, m.Body().Count, n)
		m.Reply("")
	}
}

func TestBadInputGetsAnErrorFrameAndReachesNoHandler(t *testing.T) {
	s := newSite(t, bridge.InboundPrefix[*order, string]("shop."), bridge.OutboundPrefix[string]("room."), bridge.MaxRegistrations(2))
	held, c := s.holdOrders(), s.client()
	c.register("room.1")
	c.register("news")
	manyHeaders := `"0":1`
	for n := range 64 {
		manyHeaders += fmt.Sprintf(`,"h%d":1`, n)
	}
	for message, want := range map[string]string{
		`{`: "invalid_json", ``: "invalid_json", `[]`: "invalid_json", `{"type":1}`: "invalid_json", `null`: "missing_type",
		`{"type":"send","address":["orders"]}`:            "invalid_json",
		`{"type":"send","address":"orders","headers":[]}`: "invalid_json",
		`{"type":"dance"}`:                                "missing_address",
		`{"type":"dance","address":"orders"}`:             "invalid_type",

		`{"type":"send","address":"orders","replyAddress":"` + strings.Repeat("r", 37) + `"}`: "invalid_reply_address",
		`{"type":"register","address":"room.` + strings.Repeat("r", 200) + `"}`:               "max_address_length_reached",
		`{"type":"send","address":"orders","headers":{` + manyHeaders + `}}`:                  "invalid_headers",

		`{"type":"send","address":"news","body":"x"}`:     "access_denied",
		`{"type":"send","address":"orders2","body":{}}`:   "access_denied",
		`{"type":"send","address":"a.shop.1","body":{}}`:  "access_denied",
		`{"type":"publish","address":"orders","body":{}}`: "access_denied",
		`{"type":"register","address":"orders"}`:          "access_denied",
		`{"type":"unregister","address":"orders"}`:        "access_denied",
		`{"type":"register","address":"news"}`:            "address_already_registered",
		`{"type":"register","address":"room.2"}`:          "max_handlers_reached",

		`{"type":"send","address":"orders","body":{"count":"two"}}`: "invalid_body",
		`{"type":"send","address":"orders"}`:                        "invalid_body",
		`{"type":"send","address":"shop.1","body":null}`:            "invalid_body",
		`{"type":"send","address":"shop.1","body":{}}`:              "not_delivered",
	} {
		c.send(message)
		if string(c.frame().Body) != `"`+want+`"` {
			t.Errorf("%.100s is not refused with %s", message, want)
		}
	}
	c.send(anOrder)
	first := testutil.Receive(t, held)
	first.Reply("")
	testutil.Equal(t, first.Body(), order{"tea", 2})
}

func TestAFailedRequestSaysWhyAndKeepsSecrets(t *testing.T) {
	s := newSite(t, bridge.MaxRequests(1))
	c := s.client()
	fails := func(request, kind, message string) {
		t.Helper()
		c.send(request)
		f := c.frame()
		testutil.Are(t, []string{f.Type, f.Address, f.FailureType, f.Message}, "err", "r", kind, message)
	}
	fails(anOrder, "NO_HANDLERS", "No handlers for address orders")
	fails(`{"type":"send","address":"chat","replyAddress":"r","body":"x"}`, "ERROR", "the address takes no requests")
	fails(strings.Replace(anOrder, "2", "2.5", 1), "ERROR", `the body does not have the address's type: unexpected number 2.5 at ".count"`)

	held := s.holdOrders()
	c.send(anOrder)
	first := testutil.Receive(t, held)
	fails(anOrder, "ERROR", "too many requests are open")
	first.Fail(&eventbus.Failure{Code: 409, Message: "sold out"})
	c.expect(`{"type":"err","address":"r","failureCode":409,"failureType":"RECIPIENT_FAILURE","message":"sold out"}`)
	c.send(anOrder)
	testutil.Receive(t, held).Fail(errors.New("the password is hunter2"))
	testutil.Equal(t, c.frame().Message, "the server could not handle the message")
	s.AwaitLog("hunter2")
}

func TestOnlyTheClientThatWasAskedCanAnswerAndOnlyOnce(t *testing.T) {
	s := newSite(t, bridge.MaxRequests(1))
	held, c, other := s.holdOrders(), s.client(), s.client()
	answers := make(chan error)
	converse := func() (answer string) {
		c.send(anOrder)
		m := testutil.Receive(t, held)
		go func() {
			next, err := m.Converse("sure?")
			if err == nil && next.Body().Item != "yes" {
				err = errors.New("another answer came")
			}
			answers <- err
		}()
		return `{"type":"send","body":{"item":"yes"},"address":"` + c.frame().ReplyAddress + `"}`
	}
	answer := converse()
	other.send(strings.Replace(answer, "yes", "no!", 1), `{"type":"send","address":"r","body":"x"}`, `{"type":"register","address":"r"}`)
	other.expect(refusal("access_denied"), refusal("access_denied"), refusal("access_denied"))
	c.send(answer, answer)
	testutil.OK(t, testutil.Receive(t, answers))
	c.expect(refusal("access_denied"))

	converse()
	testutil.OK(t, c.conn.CloseNow())
	testutil.Is(t, testutil.Receive(t, answers), eventbus.ErrGone)
}

func TestAuthorizeSeesOnlyWhatRulesAllowAndFailsClosed(t *testing.T) {
	var asked []string // the hook is a task
	user := eventbus.NewAddress[string, string]("user")
	s := newSite(t, bridge.OutboundPrefix[string]("inbox."), bridge.Authorize(func(r *http.Request, action bridge.Action, address string) error {
		asked = append(asked, string(action)+" "+address)
		name, err := user.Request(r.Context(), r.Header.Get("Cookie"))
		if address == "chat" {
			panic("oops")
		} else if err == nil && address != "inbox."+name {
			err = errors.New("not yours")
		}
		return err
	}))
	ctx, _ := s.Instance()
	testutil.Must(user.Handle(ctx, func(_ context.Context, cookie string) (string, error) { return cookie, nil }))
	held, c := s.holdOrders(), s.dial("/websocket", http.Header{"Cookie": {"ada"}})
	c.register("inbox.ada")
	c.send(`{"type":"register","address":"inbox.grace"}`, `{"type":"register","address":"secrets"}`, anOrder, `{"type":"publish","address":"chat","body":""}`)
	c.expect(refusal("access_denied"), refusal("access_denied"), refusal("access_denied"), refusal("auth_error"))
	for _, name := range []string{"grace", "ada"} {
		testutil.OK(t, eventbus.NewTopic[string]("inbox."+name).Publish(s.Ctx, name))
	}
	testutil.Equal(t, string(c.frame().Body), `"ada"`)
	testutil.Equal(t, len(held), 0)
	s.In(s.ctx, func() {
		testutil.Are(t, asked, "register inbox.ada", "register inbox.grace", "send orders", "publish chat")
	})
	testutil.Says(t, s.Panics.All()[0], "oops")
}

func TestNoPartOfABodyIsLostOrAltered(t *testing.T) {
	type (
		priced struct{ Price *testproto.Opaque }
		sealed struct{ cents int }
	)
	messages := eventbus.NewAddress[*testproto.Opaque, *testproto.Opaque]("message")
	numbers := eventbus.NewAddress[map[string]any, string]("number")
	nested := eventbus.NewAddress[priced, priced]("nested")
	hidden := eventbus.NewAddress[sealed, sealed]("hidden")
	s := newSite(t, bridge.Inbound(messages), bridge.Inbound(numbers), bridge.Inbound(nested), bridge.Inbound(hidden))
	price := testproto.Opaque_builder{Count: 4200}.Build()
	testutil.Must(messages.Handle(s.ctx, func(_ context.Context, m *testproto.Opaque) (*testproto.Opaque, error) { return m, nil }))
	testutil.Must(numbers.Handle(s.ctx, func(_ context.Context, m map[string]any) (string, error) {
		return fmt.Sprintf("%v %T", m["id"], m["n"]), nil
	}))
	testutil.Must(nested.Handle(s.ctx, func(context.Context, priced) (priced, error) { return priced{price}, nil }))
	testutil.Must(hidden.Handle(s.ctx, func(_ context.Context, b sealed) (sealed, error) { return sealed{b.cents + 995}, nil }))
	c := s.client()
	ask := func(address, body string) string {
		c.send(fmt.Sprintf(`{"type":"send","address":%q,"replyAddress":"r","body":%s}`, address, body))
		return testutil.Must(c.read())
	}
	testutil.Has(t, ask("message", `{"count":4200}`), `"body":{"count":"4200"}`)
	testutil.Has(t, ask("number", `{"id":1234567890123456789,"n":5}`), `"body":"1234567890123456789 float64"`)
	testutil.Has(t, ask("nested", `{"Price":{"count":4200}}`), `"err"`, ".Price.count")
	testutil.Has(t, ask("hidden", `{"cents":5}`), `"err"`, ".cents")
	testutil.Has(t, ask("orders", `{"item":"tea","quantity":2}`), `"err"`, ".quantity", ".count")
	for address, field := range map[string]string{"nested": "priced.Price.", "hidden": "sealed.cents"} {
		testutil.Has(t, ask(address, `{}`), `"err"`)
		s.AwaitLog(field)
	}
}

type explosive struct{}

func (*explosive) UnmarshalJSON([]byte) error { panic("boom") }

func TestAPanicInADecoderHarmsNobodyElse(t *testing.T) {
	s := newSite(t, bridge.InboundTopicPrefix[*explosive]("mine."))
	c := s.client()
	c.send(`{"type":"publish","address":"mine.1","body":1}`)
	testutil.Equal(t, string(c.frame().Body), `"not_delivered"`)
	c.sync()
	s.AwaitLog("boom")
}

func TestSockJSFraming(t *testing.T) {
	s := newSite(t, bridge.MaxFrame(200))
	c := s.dial("/123/abcdefgh/websocket", nil)
	c.send(``, `[]`, `["{\"type\":\"ping\"}", "{\"type\":\"register\",\"address\":\"news\"}"]`, `"{"`)
	c.expect("o", `a["{\"type\":\"err\",\"body\":\"invalid_json\"}"]`)
	testutil.OK(t, news.Publish(s.Ctx, `"`))
	c.expect(`a["{\"type\":\"rec\",\"address\":\"news\",\"body\":\"\\\"\"}"]`)
	c.send(`{"type":"ping"}`)
	c.expect(`a["{\"type\":\"err\",\"body\":\"invalid_json\"}"]`, `c[3000,"Go away!"]`)
	c.expectClose(websocket.StatusGoingAway)

	c = s.client()
	c.send(strings.Repeat(" ", 201))
	c.expectClose(websocket.StatusMessageTooBig)
}

func TestRoutesAndOrigins(t *testing.T) {
	s := newSite(t, bridge.Origins("https://App.example:443"))
	own := strings.TrimSuffix(s.url, "/eventbus")
	for _, c := range []struct {
		route, origin string
		status        int
		says          string
	}{
		{"GET /", "", 200, "Welcome to SockJS!\n"},
		{"GET /info?t=1", "", 200, `"websocket":true`},
		{"GET /info", own, 200, own},
		{"OPTIONS /info", "https://app.example", 204, "https://app.example"},
		{"GET /info", "http://app.example", 403, "origin"},
		{"GET /websocket", "https://app.example.evil.example", 403, "origin"},
		{"GET /1/a/websocket", "null", 403, "origin"},
		{"GET /1/a/websocket", own + "0", 403, "origin"},
		{"GET /websocket", own, 400, `Can "Upgrade" only to "WebSocket".`},
		{"POST /1/a/websocket", "", 405, "GET"},
		{"POST /1/a/xhr_streaming", "", 404, ""},
		{"GET /1.1/a/websocket", "", 404, ""},
	} {
		method, path, _ := strings.Cut(c.route, " ")
		req := testutil.Must(http.NewRequest(method, s.url+path, nil))
		req.Close, req.Header["Origin"] = true, []string{c.origin}
		resp, err := http.DefaultClient.Do(req)
		testutil.OK(t, err)
		said := string(testutil.Must(io.ReadAll(resp.Body))) + resp.Header.Get("Allow") + resp.Header.Get("Access-Control-Allow-Origin")
		testutil.OK(t, resp.Body.Close())
		if resp.StatusCode != c.status || !strings.Contains(said, c.says) {
			t.Errorf("%s from %q: got %d %s", c.route, c.origin, resp.StatusCode, said)
		}
	}
	s.dial("/websocket", http.Header{"Origin": {"https://app.example"}}).sync()
}

func TestBadOptionsAreRefused(t *testing.T) {
	s := newSite(t)
	for says, opts := range map[string][]bridge.Option{
		"two rules":   {bridge.Inbound(orders), bridge.InboundTopic(eventbus.NewTopic[int]("orders"))},
		"1 to 200":    {bridge.OutboundPrefix[int]("")},
		"an origin":   {bridge.Origins("example.com")},
		"MaxRequests": {bridge.MaxRequests(0)},
		"Authorize":   {bridge.Authorize(nil)},
	} {
		testutil.Says(t, testutil.Err(bridge.New(s.ctx, opts...)), says)
	}
	parallel, _ := s.Instance(deploy.MultiThreadedWorker())
	testutil.Says(t, testutil.Err(bridge.New(parallel)), "multi-threaded")
	testutil.Says(t, testutil.Err(bridge.New(nil)), "nil")
}
