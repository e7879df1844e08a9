package server_test

import (
	"bufio"
	"context"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

var news = eventbus.NewTopic[any]("news")

// serveNews gives what each call of Events returns.
func serveNews(r *testutil.Runtime, deployed []deploy.Option, opts ...server.EventsOption) (site, <-chan error) {
	ended := make(chan error, 10)
	ctx, d := r.Instance(deployed...)
	s := testutil.Must(server.ListenHTTP(ctx, anyPort, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		ended <- server.Events(w, req, news, opts...)
	}), server.Grace(200*time.Millisecond)))
	return site{d, ctx, s.Addr().String()}, ended
}

type eventReader struct {
	*bufio.Reader
	io.Closer
}

func subscribe(t *testing.T, http2 bool, url string) eventReader {
	resp, err := clientFor(t, http2).Get(url)
	testutil.OK(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	testutil.Equal(t, resp.Header.Get("Content-Type"), "text/event-stream")
	stream := eventReader{bufio.NewReader(resp.Body), resp.Body}
	testutil.Equal(t, stream.next(), ":")
	return stream
}

func (r eventReader) next() string {
	return strings.TrimSuffix(testutil.Must(r.ReadString('\n'))+testutil.Must(r.ReadString('\n')), "\n\n")
}

func TestEventsStreamUntilTheClientLeavesOrTheInstanceStops(t *testing.T) {
	for _, deployed := range [][]deploy.Option{nil, {deploy.Serial()}, {deploy.Worker()}} {
		r := newRuntime(t, 1)
		s, ended := serveNews(r, deployed)
		first, second := subscribe(t, false, s.url("/")), subscribe(t, true, s.url("/"))
		for _, body := range []any{"a\n\ndata: b", math.NaN(), "\xff", struct{ n int }{1}, map[string]int{"n": 1}} {
			testutil.OK(t, news.Publish(r.Ctx, body))
		}
		for _, stream := range []eventReader{first, second} {
			testutil.Are(t, []string{stream.next(), stream.next()}, `data: "a\n\ndata: b"`, `data: {"n":1}`)
		}
		r.AwaitLog("an event cannot be streamed")
		testutil.OK(t, first.Close())
		testutil.OK(t, testutil.Receive(t, ended))

		testutil.OK(t, news.Send(r.Ctx, "last"))
		testutil.OK(t, s.Undeploy(context.Background()))
		testutil.Equal(t, rest(t, second), "data: \"last\"\n\n")
		testutil.OK(t, testutil.Receive(t, ended))
	}
}

func TestAQuietStreamHasHeartbeats(t *testing.T) {
	s, _ := serveNews(newRuntime(t, 1), nil, server.Heartbeat(time.Millisecond))
	stream := subscribe(t, false, s.url("/"))
	testutil.Are(t, []string{stream.next(), stream.next()}, ":", ":")
}

func TestASlowReaderOfEventsIsDroppedAndHoldsUpNobody(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		r := newRuntime(t, 1)
		s, ended := serveNews(r, nil, server.Heartbeat(time.Hour))
		subscribe(t, http2, s.url("/"))
		keen, large := subscribe(t, http2, s.url("/")), strings.Repeat("x", 64<<10)
		for len(ended) == 0 {
			testutil.OK(t, news.Publish(r.Ctx, large))
			testutil.Equal(t, len(keen.next()), len(`data: ""`+large))
		}
		testutil.Is(t, <-ended, server.ErrSlowReader)
	}
}

func TestAStreamThatCannotBeginSaysWhy(t *testing.T) {
	r := newRuntime(t, 1)
	testutil.Must(eventbus.NewTopic[int]("typed").Consume(r.Ctx, func(eventbus.Event[int]) {}))
	bound := httptest.NewRequestWithContext(r.Ctx, http.MethodGet, "/", nil)
	for says, stream := range map[string]func(http.ResponseWriter) error{
		"context":    func(w http.ResponseWriter) error { return server.Events(w, bound.WithContext(t.Context()), news) },
		"Heartbeat":  func(w http.ResponseWriter) error { return server.Events(w, bound, news, server.Heartbeat(0)) },
		"wrong type": func(w http.ResponseWriter) error { return server.Events(w, bound, eventbus.NewTopic[bool]("typed")) },
	} {
		w := httptest.NewRecorder()
		testutil.Says(t, stream(w), says)
		testutil.Equal(t, w.Code, http.StatusInternalServerError)
	}
}
