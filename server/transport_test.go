package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

func taskClient(t *testing.T, base http.RoundTripper) *http.Client {
	client := &http.Client{Transport: server.Transport(base)}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func outside(t *testing.T, h http.HandlerFunc) string {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s.URL
}

// The server is on the caller's only loop, and writes each line only once the caller has read the last.
func TestAClientInATaskStreamsWithoutHoldingItsLoop(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		r := newRuntime(t, 1)
		next := eventbus.NewAddress[string, string]("next")
		s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Trailer", "End")
			fmt.Fprintln(w, string(testutil.Must(io.ReadAll(req.Body))))
			testutil.OK(t, http.NewResponseController(w).Flush())
			fmt.Fprint(w, testutil.Must(next.Request(req.Context(), "")))
			w.Header().Set("End", "yes")
		})
		client := taskClient(t, clientFor(t, http2).Transport)
		ctx, _ := r.Instance()
		asked := make(chan eventbus.Message[string, string], 1)
		testutil.Must(next.Consume(ctx, func(m eventbus.Message[string, string]) { asked <- m }))
		var resp *http.Response
		var lines *bufio.Reader
		r.In(ctx, func() {
			resp = testutil.Must(client.Post(s.url("/"), "", strings.NewReader("first"))) //nolint:bodyclose // by the next task
			lines = bufio.NewReader(resp.Body)
			testutil.Equal(t, testutil.Must(lines.ReadString('\n')), "first\n")
		})
		m, large := testutil.Receive(t, asked), strings.Repeat("x", 1<<20)
		r.In(ctx, func() {
			testutil.OK(t, ctx.Post(func() { m.Reply(large) }))
			testutil.Equal(t, string(testutil.Must(io.ReadAll(lines))) == large, true)
			testutil.Equal(t, resp.Trailer.Get("End"), "yes")
			testutil.OK(t, resp.Body.Close())
			testutil.Is(t, testutil.Err(resp.Body.Read(make([]byte, 1))), http.ErrBodyReadAfterClose)
		})
	}
}

func TestARequestEndsWithItsContextItsWorkOrItsInstance(t *testing.T) {
	arrived, gone := make(chan struct{}), make(chan struct{})
	url := outside(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/body" {
			testutil.OK(t, http.NewResponseController(w).Flush())
		}
		arrived <- struct{}{}
		<-r.Context().Done()
		gone <- struct{}{}
	})
	r, client := newRuntime(t, 1), taskClient(t, new(http.Transport))
	for _, path := range []string{"/header", "/body"} {
		for _, undeploy := range []bool{false, true} {
			ctx, d := r.Instance()
			limit, cancel := context.WithCancel(context.Background())
			ended := make(chan error, 1)
			ctx.Spawn(func(context.Context) error {
				resp, err := client.Do(testutil.Must(http.NewRequestWithContext(limit, http.MethodGet, url+path, nil)))
				if err == nil {
					_, err = io.ReadAll(resp.Body)
					testutil.OK(t, resp.Body.Close())
				}
				ended <- err
				return nil
			})
			testutil.Receive(t, arrived)
			if undeploy {
				testutil.OK(t, d.Undeploy(context.Background()))
			}
			cancel()
			testutil.Is(t, testutil.Receive(t, ended), context.Canceled)
			testutil.Receive(t, gone)
		}
	}

	ctx, d := r.Instance()
	r.In(ctx, func() { testutil.Must(client.Get(url + "/body")) }) //nolint:bodyclose // the instance is to
	testutil.Receive(t, arrived)
	testutil.OK(t, d.Undeploy(context.Background()))
	testutil.Receive(t, gone)
}

func TestAClientWorksInACloseHookAndOutsideTheRuntime(t *testing.T) {
	url := outside(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "bye") })
	r, client := newRuntime(t, 1), taskClient(t, server.Transport(nil))
	ctx, d := r.Instance()
	var got string
	ctx.OnClose(func(context.Context) error {
		got = fetch(client, url, nil)
		return nil
	})
	testutil.OK(t, d.Undeploy(context.Background()))
	testutil.Are(t, []string{got, fetch(client, url, nil)}, "200 bye", "200 bye")
}

func TestAnUpgradedResponseCanBeWrittenTo(t *testing.T) {
	r := newRuntime(t, 1)
	s := serveHTTP(r, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		testutil.OK(t, err)
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	})
	ctx, _ := r.Instance()
	r.In(ctx, func() {
		resp, err := taskClient(t, new(http.Transport)).Get(s.url("/"))
		testutil.OK(t, err)
		testutil.Must(fmt.Fprintln(resp.Body.(io.Writer), "hello"))
		testutil.Equal(t, testutil.Must(bufio.NewReader(resp.Body).ReadString('\n')), "hello\n")
		testutil.OK(t, resp.Body.Close())
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAPanicInTheBaseIsTheCallers(t *testing.T) {
	r := newRuntime(t, 1)
	ctx, _ := r.Instance()
	client := taskClient(t, roundTripper(func(*http.Request) (*http.Response, error) { panic("oops") }))
	r.In(ctx, func() { testutil.Panics(t, func() { fetch(client, "http://example.test", nil) }) })
}

func TestAFakeBaseWorksInTheTestKit(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		client := taskClient(t, roundTripper(func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("fake"))}, nil
		}))
		var got string
		testutil.Must(deploy.Func(k.Context(), func(*vertigo.Context) error {
			got = fetch(client, "http://example.test", nil)
			return nil
		}))
		testutil.Equal(t, got, "200 fake")
	})
}

func TestARequestCarriesTheTasksTrace(t *testing.T) {
	url := outside(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Traceparent")) })
	spans := tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	for _, opts := range [][]vertigo.Option{{vertigo.WithTracerProvider(tracers)}, nil} {
		r, client := testutil.New(t, opts...), taskClient(t, new(http.Transport))
		ctx, _ := r.Instance()
		call := eventbus.NewAddress[string, string]("call")
		testutil.Must(call.Handle(ctx, func(ctx context.Context, _ string) (string, error) {
			req := testutil.Must(http.NewRequest(http.MethodGet, url, nil))
			if opts == nil { // with a tracer, the task's own trace is found
				req = req.WithContext(ctx)
			}
			resp, err := client.Do(req)
			testutil.OK(t, err)
			testutil.Equal(t, len(req.Header), 0)
			return string(testutil.Must(io.ReadAll(resp.Body))), resp.Body.Close()
		}))
		traced, span := tracers.Tracer("test").Start(r.Ctx, "root")
		testutil.Has(t, testutil.Must(call.Request(traced, "")), span.SpanContext().TraceID().String())
		testutil.OK(t, r.Close(context.Background()))
	}
	first := spans.Ended()[0]
	testutil.Equal(t, first.SpanKind(), trace.SpanKindClient)
	testutil.Has(t, first.Name(), "GET")
}
