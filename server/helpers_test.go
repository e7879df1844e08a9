package server_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"

	"go.uber.org/goleak"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
	"github.com/vertigo/vertigo/server"
)

// Sockets do not keep virtual time, so these tests run in real time and wait for signals.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	anyPort = "127.0.0.1:0"
	brief   = 50 * time.Millisecond
)

func newRuntime(t *testing.T, loops int) *testutil.Runtime {
	r := testutil.New(t, vertigo.WithEventLoops(loops), vertigo.WithPlacement(scheduler.Balanced))
	t.Cleanup(func() { testutil.Is(t, r.Close(context.Background()), nil) })
	return r
}

// site is a deployment that listens.
type site struct {
	*deploy.Deployment
	ctx  *vertigo.Context
	addr string
}

func (s site) url(path string) string { return "http://" + s.addr + path }

func serveHTTP(r *testutil.Runtime, h http.HandlerFunc, opts ...server.Option) site {
	ctx, d := r.Instance()
	s := testutil.Must(server.ListenHTTP(ctx, anyPort, h, append([]server.Option{server.Grace(brief)}, opts...)...))
	return site{d, ctx, s.Addr().String()}
}

func serveTCP(r *testutil.Runtime, serve func(net.Conn), opts ...server.Option) site {
	ctx, d := r.Instance()
	s := testutil.Must(server.ListenTCP(ctx, anyPort, serve, append([]server.Option{server.Grace(brief)}, opts...)...))
	return site{d, ctx, s.Addr().String()}
}

func newClient(t *testing.T, transport *http.Transport) *http.Client {
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: 20 * time.Second}
}

// clientFor returns a client that speaks only HTTP/1.1, or only HTTP/2 without TLS.
func clientFor(t *testing.T, http2 bool) *http.Client {
	var only http.Protocols
	only.SetHTTP1(!http2)
	only.SetUnencryptedHTTP2(http2)
	return newClient(t, &http.Transport{Protocols: &only, ExpectContinueTimeout: time.Minute})
}

// dialHTTP2 returns a connection on which the server has sent its settings.
func dialHTTP2(t *testing.T, addr string, settings ...http2.Setting) *http2.Framer {
	conn := dial(t, addr, http2.ClientPreface)
	framer := http2.NewFramer(conn, conn)
	testutil.OK(t, errors.Join(framer.WriteSettings(settings...), testutil.Err(framer.ReadFrame()), framer.WriteSettingsAck()))
	return framer
}

// openStream sends a POST's header, with more fields as names and values, and leaves the stream open.
func openStream(t *testing.T, framer *http2.Framer, fields ...string) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for f := range slices.Chunk(append([]string{":method", "POST", ":scheme", "http", ":authority", "x", ":path", "/"}, fields...), 2) {
		testutil.OK(t, encoder.WriteField(hpack.HeaderField{Name: f[0], Value: f[1]}))
	}
	testutil.OK(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true}))
}

// fetch gives the status and the body, or the error, as text.
func fetch(client *http.Client, url string, body io.Reader) string {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == nil]
	response, err := client.Do(testutil.Must(http.NewRequest(method, url, body)))
	if err != nil {
		return err.Error()
	}
	text, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return err.Error()
	}
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(text)))
}

func get(url string) string {
	return fetch(&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, url, nil)
}

func dial(t *testing.T, addr, sends string) net.Conn {
	conn := testutil.Must(net.Dial("tcp", addr))
	t.Cleanup(func() { _ = conn.Close() })
	testutil.OK(t, errors.Join(conn.SetDeadline(time.Now().Add(20*time.Second)), testutil.Err(io.WriteString(conn, sends))))
	return conn
}

// rest reads until the server closes the connection.
func rest(t *testing.T, conn io.Reader) string {
	text, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the server never closed the connection")
	}
	return string(text)
}

// ticks waits until a new verticle has ticked a few times. On a runtime with one loop, that shows it is free.
func ticks(r *testutil.Runtime) {
	ctx, _ := r.Instance()
	ticked := make(chan struct{})
	count := 0
	defer ctx.Every(time.Millisecond, func() {
		count++
		if count == 3 {
			close(ticked)
		}
	}).Stop()
	<-ticked
}

// collectGarbage runs the collector until state is gone. One cycle may be too early, because nothing signals
// that a closed server's goroutines have returned, and a cleanup would itself need another cycle to run.
func collectGarbage[T any](t *testing.T, what string, state weak.Pointer[T]) {
	t.Helper()
	for cycles := 0; state.Value() != nil; cycles++ {
		if cycles == 1000 {
			t.Fatalf("%s was not collected", what)
		}
		runtime.GC()
	}
}

func certificates() (serving *tls.Config, trusting *tls.Config) {
	s := httptest.NewTLSServer(nil)
	defer s.Close()
	return &tls.Config{Certificates: s.TLS.Certificates}, s.Client().Transport.(*http.Transport).TLSClientConfig
}
