package server_test

import (
	"bytes"
	"fmt"
	"math"
	"mime/multipart"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

// lateHeaders changes the header as the body comes, as compressing middleware does.
type lateHeaders struct {
	http.ResponseWriter
	changed chan struct{}
}

func (w lateHeaders) Write(p []byte) (int, error) {
	w.Header().Set("Vary", "Accept-Encoding")
	close(w.changed)
	return w.ResponseWriter.Write(p)
}

func TestAHandlerAndItsMiddlewareNeverShareTheHeader(t *testing.T) {
	changed := make(chan struct{})
	s := serveHTTP(newRuntime(t, 1), func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprint(w, "body")
		w.(http.Flusher).Flush()
		_, _, _ = future.Recv(req.Context(), changed)
		testutil.Equal(t, w.Header().Get("Vary"), "")
	}, server.Middleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { next.ServeHTTP(lateHeaders{w, changed}, req) })
	}))
	testutil.Equal(t, get(s.url("/")), "200 body")
}

func TestUploadsLeaveNoTemporaryFiles(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	r := newRuntime(t, 1)
	parse := http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { testutil.Is(t, req.ParseMultipartForm(1), nil) })
	for _, s := range []site{
		serveHTTP(r, parse),
		serveHTTP(r, http.NotFound, server.Middleware(func(http.Handler) http.Handler { return parse })),
	} {
		var body bytes.Buffer
		form := multipart.NewWriter(&body)
		fmt.Fprint(testutil.Must(form.CreateFormFile("f", "f")), "content")
		testutil.OK(t, form.Close())
		response, err := newClient(t, &http.Transport{}).Post(s.url("/"), form.FormDataContentType(), &body)
		testutil.OK(t, err)
		testutil.OK(t, response.Body.Close())
		testutil.OK(t, s.Undeploy(r.Ctx))
	}
	testutil.OK(t, r.Close(t.Context()))
	testutil.Equal(t, len(testutil.Must(os.ReadDir(dir))), 0)
}

func TestTheLargestLimitsMeanNoLimit(t *testing.T) {
	r := newRuntime(t, 1)
	opts := []server.Option{
		server.HeaderTimeout(math.MaxInt64), server.IdleTimeout(math.MaxInt64),
		server.MaxConnections(math.MaxInt), server.WriteBuffer(math.MaxInt),
	}
	s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, rest(t, req.Body)) },
		append(opts, server.MaxBodySize(math.MaxInt64))...)
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	for _, transport := range []*http.Transport{{}, {Protocols: &h2c}} {
		testutil.Equal(t, fetch(newClient(t, transport), s.url("/"), strings.NewReader("echo")), "200 echo")
	}
	testutil.Equal(t, testutil.Must(dial(t, serveTCP(r, echo, opts...).addr, "x").Read(make([]byte, 1))), 1)
}
