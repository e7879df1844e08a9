package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// The backend answers only once the client has finished writing.
func TestAProxyPassesOnTheHalfCloseOfAnUpgradedConnection(t *testing.T) {
	backend := outside(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		testutil.OK(t, err)
		defer func() { _ = conn.Close() }()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: count\r\n\r\n")
		n, _ := io.Copy(io.Discard, buffered) // the client checks the count
		fmt.Fprint(conn, n, " bytes")
	})
	for _, opts := range [][]vertigo.Option{nil, {vertigo.WithTracerProvider(sdktrace.NewTracerProvider())}} {
		r := testutil.New(t, opts...)
		t.Cleanup(func() { testutil.OK(t, r.Close(context.Background())) })
		proxy := httputil.NewSingleHostReverseProxy(testutil.Must(url.Parse(backend)))
		proxy.Transport = taskClient(t, new(http.Transport)).Transport
		conn := dial(t, serveHTTP(r, proxy.ServeHTTP).addr, "GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: count\r\n\r\n")
		reader := bufio.NewReader(conn)
		resp := testutil.Must(http.ReadResponse(reader, nil)) //nolint:bodyclose // it has none
		testutil.Equal(t, resp.StatusCode, http.StatusSwitchingProtocols)
		testutil.Must(io.WriteString(conn, "hello"))
		testutil.OK(t, conn.(*net.TCPConn).CloseWrite())
		testutil.Equal(t, rest(t, reader), "5 bytes")
	}
}
