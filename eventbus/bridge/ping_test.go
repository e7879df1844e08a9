package bridge_test

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// pipeTransport upgrades a request in memory, so that its socket keeps virtual time.
type pipeTransport struct{ handler http.Handler }

type pipeWriter struct {
	*httptest.ResponseRecorder
	conn net.Conn
}

func (w pipeWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return w.conn, bufio.NewReadWriter(bufio.NewReader(w.conn), bufio.NewWriter(w.conn)), nil
}

func (p pipeTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	near, far := net.Pipe()
	w := pipeWriter{httptest.NewRecorder(), far}
	p.handler.ServeHTTP(w, r)
	return &http.Response{StatusCode: w.Code, Header: w.Header(), Body: near}, nil
}

func TestASocketThatSendsNoPingsStaysOpenWhileItAnswersThoseOfWebSocket(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, _ := r.Instance()
		deaf := time.Now().Add(time.Hour - time.Second)
		conn, _, err := websocket.Dial(t.Context(), "ws://bridge.test/websocket", &websocket.DialOptions{ //nolint:bodyclose // the library does
			HTTPClient:     &http.Client{Transport: pipeTransport{testutil.Must(bridge.New(ctx, bridge.Outbound(news)))}},
			OnPingReceived: func(context.Context, []byte) bool { return time.Now().Before(deaf) },
		})
		testutil.OK(t, err)
		defer func() { _ = conn.CloseNow() }()
		_, _, err = conn.Read(t.Context())
		testutil.Equal(t, websocket.CloseStatus(err), websocket.StatusGoingAway)
		silence := time.Since(deaf)
		if silence < 10*time.Second || silence > 30*time.Second {
			t.Errorf("the socket was closed %v after it ceased to answer", silence)
		}
	})
}
