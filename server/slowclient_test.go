package server_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

func TestNoWayOfReadingLetsASilentClientBlockTheLoop(t *testing.T) {
	const header = "POST / HTTP/1.1\r\nHost: x\r\nContent-Type: multipart/form-data; boundary=b\r\n"
	readBody := func(_ http.ResponseWriter, req *http.Request) { _, _ = io.ReadAll(req.Body) }
	rewindable := server.Middleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			body := req.Body
			req.ContentLength, req.GetBody = 0, func() (io.ReadCloser, error) { return body, nil }
			next.ServeHTTP(w, req)
		})
	})
	for name, c := range map[string]struct {
		sends      string // or else HTTP/2 with this content-length
		middleware []server.Option
		handle     http.HandlerFunc
	}{
		"HTTP/2 with no length": {"0", nil, readBody},
		"HTTP/2 with a bad one": {"x", nil, readBody},
		"a length that is lost": {header + "Content-Length: 9\r\n\r\n", []server.Option{rewindable}, readBody},
		"GetBody": {header + "Content-Length: 9\r\n\r\n", []server.Option{rewindable}, func(_ http.ResponseWriter, req *http.Request) {
			_, _ = io.ReadAll(testutil.Must(req.GetBody()))
		}},
		"trailers": {header + "Transfer-Encoding: chunked\r\n\r\n0\r\nSum", nil, readBody},
		"multipart": {header + "Content-Length: 99\r\n\r\n--b", nil, func(_ http.ResponseWriter, req *http.Request) {
			_ = req.ParseMultipartForm(1)
		}},
		"a copy": {header + "Content-Length: 9\r\n\r\n", nil, func(w http.ResponseWriter, req *http.Request) { _, _ = io.Copy(w, req.Body) }},
		"a hijacked read": {header + "\r\n", nil, func(w http.ResponseWriter, _ *http.Request) {
			_, buffered, _ := http.NewResponseController(w).Hijack()
			_, _ = buffered.ReadByte()
		}},
		"a hijacked write": {header + "\r\n", nil, func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = conn.Write(make([]byte, 32<<20))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r, begun, ended := newRuntime(t, 1), make(chan struct{}), false
			s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
				close(begun)
				c.handle(w, req)
				ended = true
			}, c.middleware...)
			if strings.HasPrefix(c.sends, header) {
				dial(t, s.addr, c.sends)
			} else {
				openStream(t, dialHTTP2(t, s.addr), "content-length", c.sends)
			}
			<-begun
			ticks(r)
			r.In(s.ctx, func() { testutil.Equal(t, ended, false) })
		})
	}
}

func TestAHijackedConnectionKeepsEarlyBytesAndMayIdle(t *testing.T) {
	s := serveHTTP(newRuntime(t, 1), func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		testutil.Is(t, err, nil)
		testutil.Is(t, testutil.Err(w.Write(nil)), http.ErrHijacked)
		fmt.Fprint(buffered, buffered.Reader.Buffered(), " ")
		fmt.Fprint(buffered, testutil.Must(buffered.ReadString('\n')))
		testutil.Is(t, errors.Join(buffered.Flush(), conn.Close()), nil)
	}, server.IdleTimeout(brief))
	client := dial(t, s.addr, "GET / HTTP/1.1\r\nHost: x\r\n\r\nearly")
	testutil.OK(t, client.SetReadDeadline(time.Now().Add(3*brief)))
	testutil.Is(t, testutil.Err(client.Read(make([]byte, 1))), os.ErrDeadlineExceeded)
	testutil.OK(t, errors.Join(client.SetReadDeadline(time.Time{}), testutil.Err(io.WriteString(client, " late\n"))))
	testutil.Equal(t, rest(t, client), "5 early late\n")
}

// drip is a body that comes a piece at a time.
type drip struct{ piece, pieces int }

func (d *drip) Read(p []byte) (int, error) {
	d.pieces--
	if d.pieces < 0 {
		return 0, io.EOF
	}
	time.Sleep(brief / 5)
	return copy(p, make([]byte, d.piece)), nil
}

func TestOnlyADrippedBodyMeetsTheBodyTimeout(t *testing.T) {
	for path, c := range map[string]struct {
		body drip
		want string
	}{
		"/drip":     {drip{1, 1 << 30}, "true server: under 1 KiB of the body came within the BodyTimeout of 400ms"},
		"/slow":     {drip{1 << 10, 60}, "false <nil>"},
		"/deadline": {drip{1, 60}, "false <nil>"},
		"/stream":   {drip{1, 60}, "false <nil>"},
	} {
		for _, http2 := range []bool{false, true} {
			t.Run(fmt.Sprint(path[1:], ",http2=", http2), func(t *testing.T) {
				t.Parallel()
				result := make(chan error, 1)
				s := serveHTTP(newRuntime(t, 1), func(w http.ResponseWriter, req *http.Request) {
					control := http.NewResponseController(w)
					switch path {
					case "/deadline":
						testutil.Is(t, control.SetReadDeadline(time.Time{}), nil)
					case "/stream":
						testutil.Is(t, errors.Join(control.EnableFullDuplex(), control.Flush()), nil)
					}
					result <- testutil.Err(io.ReadAll(req.Body))
				}, server.BodyTimeout(8*brief))
				fetch(clientFor(t, http2), s.url(path), new(c.body))
				err := <-result
				testutil.Has(t, fmt.Sprint(errors.Is(err, os.ErrDeadlineExceeded), " ", err), c.want)
			})
		}
	}
}

func TestAnHTTP2ClientThatGrantsNoWindowCannotHoldMiddleware(t *testing.T) {
	failure := make(chan error, 1)
	s := serveHTTP(newRuntime(t, 1), http.NotFound, server.IdleTimeout(4*brief), server.Middleware(func(http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { failure <- testutil.Err(w.Write(make([]byte, 1<<20))) })
	}))
	openStream(t, dialHTTP2(t, s.addr, http2.Setting{ID: http2.SettingInitialWindowSize}))
	testutil.Is(t, <-failure, os.ErrDeadlineExceeded)
}
