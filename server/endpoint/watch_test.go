package endpoint_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server/endpoint"
	"github.com/vertigo/vertigo/store"
)

func (s *site) watch(path string) *bufio.Reader {
	resp := s.open(http.MethodGet, path, "") //nolint:bodyclose // with the test
	testutil.Equal(s.t, resp.Header.Get("Content-Type"), "text/event-stream")
	return bufio.NewReader(resp.Body)
}

// nextEvent skips comments, and returns "" at the end.
func nextEvent(stream *bufio.Reader) string {
	for {
		line, err := stream.ReadString('\n')
		data, isData := strings.CutPrefix(line, "data: ")
		if isData || err != nil {
			return strings.TrimSpace(data)
		}
	}
}

func TestAWatchFollowsItsEntityUntilTheServerStops(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		s.Handle("/", routes(s.ctx))
		host := s.hostWallets()
		stream := s.watch("/wallets/ada/events")
		testutil.Equal(t, nextEvent(stream), `{"balance":0}`)
		s.post("/wallets/ada/deposits", `{"amount":5}`) // which a Serial instance serves meanwhile
		testutil.Equal(t, nextEvent(stream), `{"balance":5}`)
		testutil.OK(t, host.Undeploy(context.Background()))
		s.hostWallets()
		s.post("/wallets/ada/deposits", `{"amount":5}`)
		testutil.Equal(t, nextEvent(stream), `{"balance":10}`)
		testutil.Equal(t, s.do(http.MethodHead, "/wallets/ada/events", "").text, "200 ")
		testutil.OK(t, s.stop())
		testutil.Equal(t, nextEvent(stream), "")
		testutil.Equal(t, strings.Contains(s.Log(), "a request failed"), false)
	})
}

func TestAWatchEndsWithItsContextOrItsRuntime(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		s.hostWallets()
		ctx, cancel := context.WithCancel(s.ctx)
		s.Handle("/brief/{key}", endpoint.Watch(ctx, wallets))
		s.Handle("/long/{key}", endpoint.Watch(s.ctx, wallets))
		brief, long := s.watch("/brief/a"), s.watch("/long/a")
		cancel()
		testutil.OK(t, testutil.Err(io.ReadAll(brief)))
		testutil.OK(t, s.Close(context.Background()))
		testutil.Equal(t, nextEvent(long), `{"balance":0}`)
		testutil.Equal(t, nextEvent(long), "")
	})
}

func TestAWatchThatCannotBeginSaysWhy(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		s.Handle("/{key}", endpoint.Watch(s.ctx, wallets))
		s.get("/ada").isProblem(t, 503)
		testutil.Equal(t, s.get("/ada", "Accept", "text/event-stream").text, "200 retry: 1000")
		s.hostWallets(entity.Intercept(func(context.Context, entity.Call, func() error) error {
			return &eventbus.Failure{Code: 403, Message: "not yours"}
		}))
		s.get("/ada", "Accept", "text/event-stream").isProblem(t, 403, "not yours")
		s.get("/"+strings.Repeat("x", 513)).isProblem(t, 400)
		s.post("/ada", "").isProblem(t, 405)
	})
}

// pipeListener gives a server one connection that has no buffer, and keeps virtual time.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	conn, isOpen := <-l
	if !isOpen {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l pipeListener) Close() error {
	close(l)
	return nil
}

func (pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

// piped is a stream that has given its first state.
type piped struct {
	*testutil.Runtime
	server   *http.Server
	conn     net.Conn
	stream   *bufio.Reader
	returned chan struct{} // its handler has
}

func overPipe(t *testing.T, test func(*testing.T, piped)) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.Deploy(func(ctx *vertigo.Context) error { return wallets.Host(ctx, deposit.Handle(addMoney)) })
		p := piped{Runtime: r, returned: make(chan struct{})}
		mux := routes(r.Ctx)
		p.server = &http.Server{WriteTimeout: time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			defer close(p.returned)
			mux.ServeHTTP(w, req)
		})}
		listener := make(pipeListener)
		go func() { _ = p.server.Serve(listener) }()
		defer func() { _ = p.server.Close() }()
		var far net.Conn
		p.conn, far = net.Pipe()
		listener <- far
		testutil.Must(io.WriteString(p.conn, "GET /wallets/ada/events HTTP/1.0\r\n\r\n"))
		p.stream = bufio.NewReader(p.conn)
		testutil.Equal(t, nextEvent(p.stream), `{"balance":0}`)
		test(t, p)
		_ = p.conn.Close()
		<-p.returned
	}, vertigo.WithStore(store.Memory()))
}

func (p piped) deposit() {
	testutil.Must(deposit.Request(p.Ctx, "ada", payment{1}))
	synctest.Wait()
}

func TestASlowReaderSkipsToTheLatestState(t *testing.T) {
	overPipe(t, func(t *testing.T, p piped) {
		for range 50 {
			p.deposit()
		}
		time.Sleep(30 * time.Second)
		testutil.Equal(t, nextEvent(p.stream), `{"balance":1}`)
		testutil.Equal(t, nextEvent(p.stream), `{"balance":50}`)
		for range 10 {
			testutil.Takes(t, 15*time.Second, func() { testutil.Equal(t, testutil.Must(p.stream.ReadString(':')), "\n:") })
			testutil.Must(p.stream.Discard(1))
		}
	})
}

func TestAReaderThatTakesNothingIsDropped(t *testing.T) {
	overPipe(t, func(t *testing.T, p piped) {
		testutil.Takes(t, 15*time.Second+time.Minute, func() { <-p.returned })
	})
}

func TestAStalledReaderDoesNotHoldUpAShutdown(t *testing.T) {
	overPipe(t, func(t *testing.T, p piped) {
		p.deposit()
		testutil.OK(t, p.server.Shutdown(testutil.Within(t, context.Background(), 2*time.Second)))
	})
}

func TestAStalledReaderOfLargeStatesDoesNotHoldUpAStop(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		pages := entity.NewKind[string]("page")
		write := entity.NewMethod[string, struct{}](pages, "write")
		s.Deploy(func(ctx *vertigo.Context) error {
			return pages.Host(ctx, write.Handle(func(t *entity.Turn[string], letter string) (struct{}, error) {
				*t.State = strings.Repeat(letter, 500<<10)
				return struct{}{}, nil
			}))
		})
		s.Handle("/{key}", endpoint.Watch(s.ctx, pages))
		s.watch("/a")
		reading := s.watch("/a")
		nextEvent(reading)
		for letter := 'a'; letter <= 'z'; letter++ {
			testutil.Must(write.Request(s.Ctx, "a", string(letter)))
			testutil.Equal(t, rune(nextEvent(reading)[1]), letter)
		}
		testutil.OK(t, s.stop())
	})
}
