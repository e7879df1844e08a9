package telemetry

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
	"unicode/utf8"

	"go.opentelemetry.io/otel/codes"

	"github.com/vertigo/vertigo/internal/testutil"
	"github.com/vertigo/vertigo/server"
)

// serveOne returns the bytes of the response to one request, once the runtime has closed.
func serveOne(t *testing.T, r *testutil.Runtime, h http.Handler, path, headers string) string {
	conn := testutil.Must(net.Dial("tcp", testutil.Must(server.ListenHTTP(r.Ctx, "127.0.0.1:0", h)).Addr().String()))
	testutil.Must(fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: test\r\nConnection: close\r\n%s\r\n", path, headers))
	response := testutil.Must(io.ReadAll(conn))
	testutil.OK(t, conn.Close())
	testutil.OK(t, r.Close(t.Context()))
	return string(response)
}

func TestAResponseThatBreaksOffIsMeasuredAsAFailure(t *testing.T) {
	for _, cause := range []any{http.ErrAbortHandler, "half way"} {
		spans := newRecorder()
		metrics, collect := prometheusOption(t)
		mux := http.NewServeMux()
		mux.HandleFunc("GET /feed/{id}", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "half")
			w.(http.Flusher).Flush()
			panic(cause)
		})
		response := serveOne(t, testutil.New(t, spans.option(), metrics), mux, "/feed/1", "")
		testutil.Equal(t, len(response) > 5 && response[len(response)-5:] == "0\r\n\r\n", false)
		testutil.Are(t, spans.paths(), "GET /feed/{id}")
		testutil.Equal(t, spans.Ended()[0].Status().Code, codes.Error)
		testutil.Are(t, collect().values("http_server_request_duration_seconds_count", `"/feed/{id}"`, `error_type="aborted"`), 1)
	}
}

func TestAClientsBytesReachSpansAsValidText(t *testing.T) {
	spans := newRecorder()
	serveOne(t, testutil.New(t, spans.option()), http.NotFoundHandler(), "/caf%e9", "User-Agent: caf\xe9\r\nX-Forwarded-For: caf\xe9, b\r\n")
	for _, a := range spans.Ended()[0].Attributes() {
		if !utf8.ValidString(a.Value.AsString()) {
			t.Errorf("%s is %q", a.Key, a.Value.AsString())
		}
	}
}
