package server_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

func TestARequestWhoseBodyHasStalledCanBeEnded(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		for _, undeploy := range []bool{false, true} {
			r, arrived, ended := newRuntime(t, 1), make(chan struct{}, 1), make(chan error, 1)
			s := serveHTTP(r, func(_ http.ResponseWriter, req *http.Request) {
				arrived <- struct{}{}
				_, _ = io.Copy(io.Discard, req.Body) // until the client leaves
			})
			client := taskClient(t, clientFor(t, http2).Transport)
			body, writer := io.Pipe()
			ctx, d := r.Instance()
			limit, cancel := context.WithCancel(context.Background())
			ctx.Spawn(func(context.Context) error {
				ended <- testutil.Err(client.Do(testutil.Must(http.NewRequestWithContext(limit, http.MethodPost, s.url("/"), body)))) //nolint:bodyclose // it fails
				return nil
			})
			testutil.Receive(t, arrived)
			if undeploy {
				testutil.OK(t, d.Undeploy(context.Background()))
			}
			cancel()
			testutil.Is(t, testutil.Receive(t, ended), context.Canceled)
			testutil.Is(t, testutil.Err(writer.Write([]byte("late"))), io.ErrClosedPipe)
		}
	}
}

func TestAHandlerPassesItsBodyOnAndFollowsRedirects(t *testing.T) {
	url := outside(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/upload":
			http.Redirect(w, r, "/echo?"+string(testutil.Must(io.ReadAll(r.Body))), http.StatusSeeOther)
		case "/echo":
			_, _ = io.WriteString(w, r.URL.RawQuery)
		default:
			<-r.Context().Done()
		}
	})
	r, client := newRuntime(t, 1), taskClient(t, new(http.Transport))
	s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(w, fetch(client, url+"/upload", req.Body))
	})
	testutil.Equal(t, fetch(clientFor(t, false), s.url("/"), strings.NewReader("tea")), "200 200 tea")
	r.In(s.ctx, func() {
		hasty := &http.Client{Transport: client.Transport, Timeout: brief}
		testutil.Is(t, testutil.Err(hasty.Get(url)), context.DeadlineExceeded) //nolint:bodyclose // it fails
	})
}

func TestACrashEndsStreamsAndTheNextLifeServes(t *testing.T) {
	r, lives := newRuntime(t, 1), make(chan site, 1)
	r.Deploy(func(ctx *vertigo.Context) error {
		s, err := server.ListenHTTP(ctx, anyPort, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			testutil.OK(t, server.Events(w, req, news))
		}), server.Grace(brief))
		lives <- site{ctx: ctx, addr: s.Addr().String()}
		return err
	}, deploy.Supervise(actor.Restart(2, time.Minute)))
	for _, http2 := range []bool{false, true} {
		s := testutil.Receive(t, lives)
		stream := subscribe(t, http2, s.url("/"))
		testutil.OK(t, news.Publish(r.Ctx, 1))
		testutil.Equal(t, stream.next(), "data: 1")
		testutil.OK(t, s.ctx.Post(func() { panic("boom") }))
		testutil.OK(t, testutil.Err(io.ReadAll(stream)))
	}
}

func TestAStalledReaderOfEventsDoesNotHoldUpAStop(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		r := newRuntime(t, 1)
		s, ended := serveNews(r, nil, server.EventBuffer(1<<30))
		subscribe(t, http2, s.url("/"))
		for large := range slices.Values(slices.Repeat([]string{strings.Repeat("x", 1<<20)}, 6)) {
			testutil.OK(t, news.Publish(r.Ctx, large))
		}
		r.In(s.ctx, func() {})
		testutil.OK(t, s.Undeploy(testutil.Within(t, context.Background(), 10*time.Second)))
		testutil.OK(t, testutil.Receive(t, ended))
	}
}

// A browser's EventSource gives up for good after any status but 200.
func TestAStreamThatIsBeingOpenedAsItsVerticleRestartsGetsNoErrorStatus(t *testing.T) {
	r, addrs := newRuntime(t, 1), make(chan string, 3)
	r.Deploy(func(ctx *vertigo.Context) error {
		s, err := server.ListenHTTP(ctx, anyPort, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			testutil.OK(t, ctx.Post(func() { panic("boom") }))
			testutil.Is(t, vertigo.Sleep(ctx, time.Hour), context.Canceled)
			if req.URL.Path == "/events" {
				testutil.OK(t, server.Events(w, req, news))
			}
		}), server.Grace(brief))
		addrs <- s.Addr().String()
		return err
	}, deploy.Supervise(actor.Restart(2, time.Minute)))
	open := func(path string) (*http.Response, error) {
		req := testutil.Must(http.NewRequest(http.MethodGet, "http://"+testutil.Receive(t, addrs)+path, nil))
		req.Header.Set("Accept", "text/event-stream")
		return clientFor(t, false).Do(req)
	}
	resp := testutil.Must(open("/events")) //nolint:bodyclose // the test ends with its server
	testutil.Equal(t, resp.StatusCode, http.StatusOK)
	testutil.Equal(t, resp.Header.Get("Content-Type"), "text/event-stream")
	testutil.Equal(t, rest(t, resp.Body), "retry: 1000\n\n")
	testutil.OK(t, resp.Body.Close())
	testutil.Is(t, testutil.Err(open("/silent")), io.EOF) //nolint:bodyclose // it fails
}
