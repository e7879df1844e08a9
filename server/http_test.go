package server_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

func TestHandlersAreTasksOverEveryProtocol(t *testing.T) {
	r := newRuntime(t, 1)
	serving, trusting := certificates()
	shout := eventbus.NewAddress[string, string]("shout")
	testutil.Must(shout.Handle(r.Ctx, func(_ context.Context, s string) (string, error) { return strings.ToUpper(s), nil }))
	served := 0 // unguarded, since one instance has both servers
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{word}", func(w http.ResponseWriter, req *http.Request) {
		served++
		size := testutil.Must(io.Copy(io.Discard, req.Body))
		w.WriteHeader(http.StatusEarlyHints)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, req.Proto, " ", testutil.Must(shout.Request(req.Context(), req.PathValue("word"))), size, vertigo.OnLoop())
		fmt.Fprint(w, strings.Repeat(" ", 1<<20))
	})
	plain := serveHTTP(r, mux.ServeHTTP)
	secure := testutil.Must(server.ListenHTTP(plain.ctx, anyPort, mux, server.Grace(brief), server.TLS(serving))).Addr().String()
	var h2c http.Protocols
	h2c.SetUnencryptedHTTP2(true)
	var clients sync.WaitGroup
	for _, c := range []struct {
		transport  *http.Transport
		url, proto string
	}{
		{&http.Transport{}, plain.url("/hi"), "HTTP/1.1"},
		{&http.Transport{Protocols: &h2c}, plain.url("/hi"), "HTTP/2.0"},
		{&http.Transport{TLSClientConfig: trusting.Clone()}, "https://" + secure + "/hi", "HTTP/1.1"},
		{&http.Transport{TLSClientConfig: trusting.Clone(), ForceAttemptHTTP2: true}, "https://" + secure + "/hi", "HTTP/2.0"},
	} {
		client := newClient(t, c.transport)
		clients.Go(func() {
			for range 3 {
				testutil.Equal(t, fetch(client, c.url, bytes.NewReader(make([]byte, 100_000))), "201 "+c.proto+" HI100000 true")
			}
		})
	}
	clients.Wait()
	r.In(plain.ctx, func() { testutil.Equal(t, served, 12) })
}

func TestHeadersTrailersAndPanics(t *testing.T) {
	r := newRuntime(t, 1)
	s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Trailer", "Sum")
		fmt.Fprint(w, "half")
		w.Header().Set("Too-Late", "x")
		w.Header().Set("Sum", "4")
		switch req.URL.Path {
		case "/flushed":
			w.(http.Flusher).Flush()
			panic("boom")
		case "/panic":
			panic("boom")
		case "/exit":
			runtime.Goexit()
		case "/abort":
			panic(http.ErrAbortHandler)
		}
	}, server.Middleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/middleware" || vertigo.OnLoop() {
				panic("boom")
			}
			next.ServeHTTP(w, req)
		})
	}))
	raw := rest(t, dial(t, s.addr, "GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"))
	testutil.Has(t, raw, "half\r\n0\r\nSum: 4")
	testutil.Equal(t, strings.Contains(raw, "Too-Late"), false)
	for _, path := range []string{"/middleware", "/panic", "/exit"} {
		testutil.Equal(t, get(s.url(path)), "500 Internal Server Error")
	}
	testutil.Has(t, get(s.url("/flushed")), "EOF")
	testutil.Has(t, get(s.url("/abort")), "EOF")
	testutil.Equal(t, r.Panics.Len(), 4)
}

func TestTheContextEndsWhenTheClientGoes(t *testing.T) {
	r, events := newRuntime(t, 1), make(chan error, 1)
	s := serveHTTP(r, func(_ http.ResponseWriter, req *http.Request) {
		events <- nil
		events <- vertigo.Sleep(req.Context(), time.Hour)
	})
	conn := dial(t, s.addr, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
	testutil.OK(t, errors.Join(<-events, conn.Close()))
	testutil.Is(t, <-events, context.Canceled)
}

func TestTimeoutHandlerAndReverseProxyAsMiddleware(t *testing.T) {
	r, release := newRuntime(t, 1), make(chan struct{})
	ended := make(chan error, 1)
	backend := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/slow" {
			_, _, _ = future.Recv(context.Background(), release)
			ended <- req.Context().Err()
		}
		_, _ = io.Copy(w, req.Body) // too late, for /slow
	}, server.Middleware(func(next http.Handler) http.Handler {
		return http.TimeoutHandler(next, 300*time.Millisecond, "too slow")
	}))
	proxy := httputil.NewSingleHostReverseProxy(testutil.Must(url.Parse(backend.url(""))))
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	front := serveHTTP(r, http.NotFound, server.Middleware(func(http.Handler) http.Handler { return proxy }))

	client, slow := newClient(t, &http.Transport{}), make(chan string)
	go func() { slow <- fetch(client, front.url("/slow"), strings.NewReader("x")) }()
	ticks(r)
	testutil.Equal(t, <-slow, "503 too slow")
	close(release)
	testutil.Is(t, <-ended, context.DeadlineExceeded)
	testutil.Equal(t, fetch(client, front.url("/"), strings.NewReader("echo")), "200 echo")
}

func TestServerSentEventsFlowUntilTheGraceIsOver(t *testing.T) {
	r, news := newRuntime(t, 1), make(chan string)
	s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
		for http.NewResponseController(w).Flush() == nil {
			item, _, err := future.Recv(req.Context(), news)
			if err != nil {
				fmt.Fprint(w, "data: bye\n\n")
				return
			}
			fmt.Fprintf(w, "data: %s\n\n", item)
		}
	})
	response, err := newClient(t, &http.Transport{}).Get(s.url("/"))
	testutil.OK(t, err)
	defer func() { _ = response.Body.Close() }()
	stream := bufio.NewReader(response.Body)
	ticks(r)
	news <- "one"
	testutil.Equal(t, testutil.Must(stream.ReadString('\n')), "data: one\n")
	testutil.OK(t, s.Undeploy(r.Ctx))
	testutil.Equal(t, string(testutil.Must(io.ReadAll(stream))), "\ndata: bye\n\n")
}

func TestAWebSocketRunsAsBackgroundWork(t *testing.T) {
	r := newRuntime(t, 1)
	s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
		socket := testutil.Must(websocket.Accept(w, req, nil))
		vertigo.Current().Go(func(work context.Context) error {
			defer func() { _ = socket.CloseNow() }()
			for {
				kind, message, err := socket.Read(work)
				if err != nil || socket.Write(work, kind, message) != nil {
					return nil // a socket that ends is no failure
				}
			}
		})
	})
	socket, _, err := websocket.Dial(t.Context(), s.url("/"), nil) //nolint:bodyclose // the library owns it
	testutil.OK(t, err)
	defer func() { _ = socket.CloseNow() }()
	ticks(r)
	testutil.OK(t, socket.Write(t.Context(), websocket.MessageText, []byte("echo")))
	_, message, err := socket.Read(t.Context())
	testutil.Equal(t, fmt.Sprint(string(message), err), "echo<nil>")
	testutil.OK(t, s.Undeploy(r.Ctx))
	_, _, err = socket.Read(t.Context())
	testutil.Equal(t, err != nil, true)
}

func TestSlowClientsHoldNoLoopAndAreCutOff(t *testing.T) {
	r, failures := newRuntime(t, 1), make(chan error, 8)
	handle := func(w http.ResponseWriter, req *http.Request) {
		err := error(nil)
		switch req.URL.Path {
		case "/ignore":
			return
		case "/deadline":
			soon := time.Now().Add(brief)
			testutil.Is(t, errors.Join(http.NewResponseController(w).SetReadDeadline(soon), http.NewResponseController(w).SetWriteDeadline(soon)), nil)
		}
		if _, err = io.ReadAll(req.Body); err == nil {
			for block := make([]byte, 1<<16); err == nil; {
				_, err = w.Write(block)
			}
		}
		failures <- err
	}
	impatient := serveHTTP(r, handle, server.HeaderTimeout(4*brief), server.IdleTimeout(4*brief))
	patient := serveHTTP(r, handle)
	conns := []net.Conn{
		dial(t, impatient.addr, ""),
		dial(t, impatient.addr, "GET / HTTP/1.1\r\nHo"),
		dial(t, impatient.addr, "GET /ignore HTTP/1.1\r\nHost: x\r\n\r\n"),
		dial(t, impatient.addr, "POST /ignore HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nab"),
		dial(t, impatient.addr, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nab"),
		dial(t, impatient.addr, "GET /never-read HTTP/1.1\r\nHost: x\r\n\r\n"),
		dial(t, patient.addr, "POST /deadline HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nab"),
		dial(t, patient.addr, "GET /deadline HTTP/1.1\r\nHost: x\r\n\r\n"),
	}
	ticks(r)
	for range 4 {
		testutil.Is(t, <-failures, os.ErrDeadlineExceeded)
	}
	for _, conn := range conns {
		rest(t, conn)
	}
}

func TestLimitsGetAPromptRefusal(t *testing.T) {
	r := newRuntime(t, 1)
	join := func() site {
		return serveHTTP(r, func(w http.ResponseWriter, req *http.Request) { _, _ = io.Copy(w, req.Body) },
			server.MaxBodySize(4), server.MaxConnections(1), server.ShareAs("limited"))
	}
	s := join()
	for request, want := range map[string]string{
		"Content-Length: 4\r\n\r\nabcd":                             "200 OK",
		"Content-Length: 5000000\r\n\r\n":                           "limit of 4 bytes",
		"Transfer-Encoding: chunked\r\n\r\n5\r\nabcde\r\n0\r\n\r\n": "limit of 4 bytes",
	} {
		testutil.Has(t, rest(t, dial(t, s.addr, "POST / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n"+request)), want)
		// A client sees the close before the socket has counted the connection out, but Undeploy waits for that.
		next := join()
		testutil.Equal(t, next.addr, s.addr)
		testutil.OK(t, s.Undeploy(r.Ctx))
		s = next
	}
	full := serveHTTP(r, http.NotFound, server.MaxConnections(1))
	dial(t, full.addr, "")
	testutil.Equal(t, get(full.url("/")), "503 too many connections")
}

func TestUndeployLetsRequestsFinishAndClosesTheRest(t *testing.T) {
	r, begun, release := newRuntime(t, 1), make(chan struct{}, 2), make(chan struct{})
	handle := func(w http.ResponseWriter, req *http.Request) {
		begun <- struct{}{}
		_, _, err := future.Recv(req.Context(), release)
		fmt.Fprint(w, "finished ", err)
	}
	stuck := serveHTTP(r, handle)
	dial(t, stuck.addr, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
	<-begun
	testutil.Says(t, stuck.Undeploy(testutil.Within(t, r.Ctx, brief)), "a request to the server on "+stuck.addr)

	s, answer, undeployed := serveHTTP(r, handle), make(chan string), make(chan error)
	idle := dial(t, s.addr, "")
	go func() { answer <- get(s.url("/")) }()
	<-begun
	go func() { undeployed <- s.Undeploy(r.Ctx) }()
	rest(t, idle) // so the grace is over
	testutil.Has(t, get(s.url("/")), "refused")
	close(release)
	testutil.Equal(t, <-answer, "200 finished <nil>")
	testutil.OK(t, <-undeployed)
}
