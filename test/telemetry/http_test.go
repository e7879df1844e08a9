package telemetry

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"go.opentelemetry.io/otel/codes"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

// serveOne returns the bytes of the response to one request, once the runtime has closed.
func serveOne(t *testing.T, r *testutil.Runtime, h http.Handler, path, headers string) string {
	return serveRaw(t, r, h, fmt.Sprintf("GET %s HTTP/1.1\r\nHost: test\r\n%s", path, headers))
}

func serveRaw(t *testing.T, r *testutil.Runtime, h http.Handler, request string) string {
	conn := testutil.Must(net.Dial("tcp", testutil.Must(server.ListenHTTP(r.Ctx, "127.0.0.1:0", h)).Addr().String()))
	testutil.Must(fmt.Fprintf(conn, "%sConnection: close\r\n\r\n", request))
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
	serveOne(t, testutil.New(t, spans.option()), http.NotFoundHandler(), "/caf%e9?q=caf\xe9", "User-Agent: caf\xe9\r\nX-Forwarded-For: caf\xe9, b\r\n")
	for _, a := range spans.Ended()[0].Attributes() {
		if !utf8.ValidString(a.Value.AsString()) {
			t.Errorf("%s is %q", a.Key, a.Value.AsString())
		}
	}
}

func TestAClientsBytesNeverBecomeALabelOrASpanName(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/users/{id}/", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("CONNECT /tunnels/", func(http.ResponseWriter, *http.Request) {})
	for line, name := range map[string]string{
		"CONNECT /users/%ff HTTP/1.1":          "CONNECT",
		"CONNECT /users/evil HTTP/1.1":         "CONNECT",
		"CONNECT evil:4242 HTTP/1.1":           "CONNECT",
		"CONNECT /tunnels/evil HTTP/1.1":       "CONNECT /tunnels/",
		"GET /users/evil HTTP/1.1":             "GET /users/{id}/",
		"GET http://evil/users//evil HTTP/1.1": "GET /users/{id}/",
		"EVIL /users/evil/ HTTP/1.7":           "HTTP /users/{id}/",
	} {
		spans := newRecorder()
		metrics, collect := prometheusOption(t)
		serveRaw(t, testutil.New(t, spans.option(), metrics), mux, line+"\r\nHost: evil:4242\r\n")
		testutil.Are(t, spans.paths(), name)
		scraped := collect()
		testutil.Are(t, scraped.values("http_server_request_duration_seconds_count", `network_protocol_version="1.1"`), 1)
		for _, series := range scraped {
			if strings.Contains(strings.ToLower(series), "evil") || strings.Contains(series, `"4242"`) {
				t.Errorf("%s gave %s", line, series)
			}
		}
	}
}
