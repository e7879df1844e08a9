package bridge_test

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

// front is a verticle that tells the test of each of its lives.
type front struct {
	lives chan life
	opts  []server.Option
}

type life struct {
	ctx    *vertigo.Context
	server *server.Server
}

func (f *front) Start(ctx *vertigo.Context) error {
	handler, err := bridge.New(ctx, bridge.Inbound(orders), bridge.Outbound(news), bridge.PingTimeout(time.Hour))
	if err != nil {
		return err
	}
	s, err := server.ListenHTTP(ctx, "127.0.0.1:0", handler, append(f.opts, server.Grace(20*time.Millisecond))...)
	f.lives <- life{ctx, s}
	return err
}

// bareSite has a runtime, and nothing deployed.
func bareSite(t *testing.T) *site {
	s := &site{Runtime: testutil.New(t, vertigo.WithEventLoops(1)), t: t}
	t.Cleanup(func() { testutil.OK(t, s.Close(context.Background())) })
	return s
}

func (s *site) visit(lives <-chan life) life {
	l := testutil.Receive(s.t, lives)
	s.url = "http://" + l.server.Addr().String()
	return l
}

func (c *client) expectEnd() {
	c.t.Helper()
	for err := error(nil); err == nil; {
		if _, err = c.read(); errors.Is(err, context.DeadlineExceeded) {
			c.t.Error("the socket stayed open")
		}
	}
}

const aHeadline = `{"type":"rec","address":"news","body":"a"}`

func TestACrashClosesEverySocketAndTheNextLifeServes(t *testing.T) {
	s, f := bareSite(t), &front{lives: make(chan life, 1)}
	held := s.holdOrders()
	s.Deploy(f.Start, deploy.Supervise(actor.Restart(3, time.Minute)))
	for range 3 {
		l, clients := s.visit(f.lives), make([]*client, 50)
		for i := range clients {
			clients[i] = s.client()
			clients[i].register("news")
		}
		testutil.OK(t, news.Publish(s.Ctx, "a"))
		for _, c := range clients {
			c.expect(aHeadline)
		}
		clients[0].send(anOrder)
		m := testutil.Receive(t, held)
		testutil.OK(t, l.ctx.Post(func() { panic("boom") }))
		testutil.Receive(t, m.Context().Done())
		for _, c := range clients {
			c.expectEnd()
		}
	}
}

func TestEachWayToStopAnswersOpenRequestsFirst(t *testing.T) {
	for _, how := range []string{"Replace", "Server.Close", "Runtime.Close", "Runtime.Close of the root"} {
		t.Run(how, func(t *testing.T) {
			s, f := bareSite(t), &front{lives: make(chan life, 1)}
			held := s.holdOrders()
			if how == "Runtime.Close of the root" {
				testutil.OK(t, f.Start(s.Ctx))
			} else {
				s.deployment = s.Deploy(f.Start)
			}
			l, busy, idle := s.visit(f.lives), s.client(), s.client()
			idle.register("news")
			busy.send(anOrder)
			m, stopped := testutil.Receive(t, held), make(chan error, 1)
			go func() {
				switch how {
				case "Replace":
					stopped <- deploy.Replace(context.Background(), s.deployment, func() *front { return &front{lives: f.lives} })
				case "Server.Close":
					stopped <- l.server.Close()
				default:
					stopped <- s.Close(context.Background())
				}
			}()
			idle.expectClose(websocket.StatusGoingAway)
			m.Reply("done")
			busy.expect(`{"type":"rec","address":"r","body":"done"}`)
			busy.expectClose(websocket.StatusGoingAway)
			testutil.OK(t, testutil.Receive(t, stopped))
		})
	}
}

type wrappedWriter struct{ http.ResponseWriter }

func (w wrappedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestASocketWorksThroughTLSAndMiddleware(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	s, f := bareSite(t), &front{make(chan life, 1), []server.Option{
		server.TLS(&tls.Config{Certificates: certified.TLS.Certificates}),
		server.Middleware(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(wrappedWriter{w}, r) })
		}),
	}}
	d := s.Deploy(f.Start)
	origin := "https://" + s.visit(f.lives).server.Addr().String()
	opts := &websocket.DialOptions{HTTPClient: certified.Client(), HTTPHeader: http.Header{"Origin": {origin}}}
	conn, _, err := websocket.Dial(t.Context(), origin+"/websocket", opts) //nolint:bodyclose // the library does
	testutil.OK(t, err)
	c, stopped := &client{t, conn}, make(chan error, 1)
	c.register("news")
	testutil.OK(t, news.Publish(s.Ctx, "a"))
	go func() { stopped <- d.Undeploy(context.Background()) }()
	c.expect(aHeadline)
	c.expectClose(websocket.StatusGoingAway)
	testutil.OK(t, testutil.Receive(t, stopped))
}

func TestAStopEndsAnAuthorizeWhoseClientHasLeft(t *testing.T) {
	asked := make(chan struct{})
	onEachServer(t, func(t *testing.T, s *site) {
		c := s.client()
		c.send(anOrder)
		testutil.Receive(t, asked)
		testutil.OK(t, c.conn.CloseNow())
		testutil.OK(t, s.deployment.Undeploy(context.Background()))
	}, bridge.ReplyTimeout(time.Hour), bridge.Authorize(func(r *http.Request, _ bridge.Action, _ string) error {
		asked <- struct{}{}
		return vertigo.Sleep(r.Context(), time.Hour)
	}))
}

func TestAStopWaitsForTheAnswerInAConversation(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *site) {
		ctx, _ := s.Instance()
		testutil.Must(orders.Consume(ctx, func(m eventbus.Message[order, string]) {
			if answer, err := m.Converse("sure?"); err == nil {
				answer.Reply(answer.Body().Item)
			}
		}))
		c, idle, stopped := s.client(), s.client(), make(chan error, 1)
		idle.sync()
		c.send(anOrder)
		question := c.frame()
		go func() { stopped <- s.deployment.Undeploy(context.Background()) }()
		idle.expectClose(websocket.StatusGoingAway)
		c.send(`{"type":"send","address":"` + question.ReplyAddress + `","replyAddress":"s","body":{"item":"yes"}}`)
		c.expect(`{"type":"rec","address":"s","body":"yes"}`)
		c.expectClose(websocket.StatusGoingAway)
		testutil.OK(t, testutil.Receive(t, stopped))
	})
}

type undecodable struct{}

func (*undecodable) UnmarshalJSON([]byte) error { panic("boom") }

func TestAHandlerIsToldWhenItsConversationCannotGoOn(t *testing.T) {
	quiz := eventbus.NewAddress[undecodable, float64]("quiz")
	s := newSite(t, bridge.Inbound(quiz))
	questions, told := make(chan float64, 1), make(chan error, 1)
	testutil.Must(quiz.Consume(s.ctx, func(m eventbus.Message[undecodable, float64]) {
		told <- testutil.Err(m.Converse(<-questions, eventbus.Timeout(time.Hour)))
	}))
	c := s.client()
	const begin = `{"type":"send","address":"quiz","replyAddress":"r"}`

	questions <- math.NaN()
	c.send(begin)
	testutil.Equal(t, c.frame().FailureType, "ERROR")
	testutil.Says(t, testutil.Receive(t, told), "NaN")

	for _, replyAddress := range []string{"", "s"} {
		questions <- 1
		c.send(begin)
		c.send(`{"type":"send","address":"` + c.frame().ReplyAddress + `","replyAddress":"` + replyAddress + `","body":1}`)
		testutil.Equal(t, c.frame().Type, "err")
		testutil.Says(t, testutil.Receive(t, told), "boom")
	}
}
