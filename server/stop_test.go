package server_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

func TestCloseLeavesNoConnectionsGoroutine(t *testing.T) {
	for name, open := range map[string]func(*testing.T, *testutil.Runtime) func(){
		"HTTP/1.1": func(t *testing.T, r *testutil.Runtime) func() {
			s := serveHTTP(r, http.NotFound)
			return func() { testutil.Must(dial(t, s.addr, "GET / HTTP/1.1\r\nHost: x\r\n\r\n").Read(make([]byte, 1))) }
		},
		"silent": func(t *testing.T, r *testutil.Runtime) func() {
			s := serveHTTP(r, http.NotFound)
			return func() { dial(t, s.addr, "") }
		},
		"half a request": func(t *testing.T, r *testutil.Runtime) func() {
			s := serveHTTP(r, http.NotFound)
			return func() { dial(t, s.addr, "GET / HTTP/1.1\r\nHo") }
		},
		"HTTP/2": func(t *testing.T, r *testutil.Runtime) func() {
			s := serveHTTP(r, http.NotFound)
			return func() { dialHTTP2(t, s.addr) }
		},
		"TCP": func(t *testing.T, r *testutil.Runtime) func() {
			s := serveTCP(r, echo)
			return func() { testutil.Must(dial(t, s.addr, "x").Read(make([]byte, 1))) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, stacks := newRuntime(t, 2), make([]byte, 16<<20)
			connect, conns := open(t, r), short.Size(500, 50)
			if name == "HTTP/1.1" {
				conns = short.Size(3000, 300) // enough for their goroutines to queue on net/http's mutex as they end
			}
			for range conns {
				connect()
			}
			testutil.OK(t, r.Close(t.Context()))
			// No wait can see a goroutine's last instructions, so one that is running may be listed. None may be waiting.
			running := 0
			for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
				if !strings.Contains(stack, "net/http.") && !strings.Contains(stack, "vertigo/server.") {
					continue
				}
				running++
				if !strings.Contains(stack, " [runn") || running > 2*runtime.GOMAXPROCS(0) {
					t.Fatalf("a goroutine is left:\n%s", stack)
				}
			}
		})
	}
}

func TestAnOverrunCutsRequestsOffThereAndThen(t *testing.T) {
	r, begun, failure, release := newRuntime(t, 1), make(chan struct{}), make(chan error, 1), make(chan struct{})
	s := serveHTTP(r, func(_ http.ResponseWriter, req *http.Request) {
		close(begun)
		failure <- testutil.Err(io.ReadAll(req.Body))
		_, _, _ = future.Recv(context.Background(), release) // it ignores the request's end
	})
	defer close(release)
	client := dial(t, s.addr, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nab")
	<-begun
	// The phases are entered by hand, because a whole stop would go on to cancel the handler in any case.
	join := func(limit time.Duration) error {
		req := stopping.NewRequest(testutil.Within(t, r.Ctx, limit))
		defer req.Release()
		(*core.Context)(s.ctx).EnterPhase(core.EndIntake, nil)
		(*core.Context)(s.ctx).EnterPhase(core.JoinIntake, req)
		return req.Err()
	}
	testutil.Says(t, join(brief), "a request to the server on "+s.addr)
	testutil.Equal(t, rest(t, client), "")
	testutil.Is(t, <-failure, net.ErrClosed)
	testutil.OK(t, join(10*time.Second))
}

func TestAConnectionHijackedAfterTheGraceIsClosedToo(t *testing.T) {
	r, begun, release, undeployed := newRuntime(t, 1), make(chan struct{}), make(chan struct{}), make(chan error)
	s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
		close(begun)
		_, _, _ = future.Recv(req.Context(), release)
		conn, _, _ := http.NewResponseController(w).Hijack()
		testutil.Must(io.WriteString(conn, "hello"))
	}, server.Grace(4*brief))
	idle, client := dial(t, s.addr, ""), dial(t, s.addr, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
	<-begun
	go func() { undeployed <- s.Undeploy(testutil.Within(t, r.Ctx, 10*time.Second)) }()
	rest(t, idle) // so the grace is over
	close(release)
	testutil.Equal(t, rest(t, client), "hello")
	testutil.OK(t, <-undeployed)
}

func TestDialledConnectionsCloseTogether(t *testing.T) {
	r := newRuntime(t, 1)
	s, conns := accepting(r) // a peer that never closes makes each connection linger
	ctx, d := r.Instance()
	for range 100 {
		testutil.Must(server.Dial(ctx, s.addr))
		<-conns
	}
	testutil.OK(t, d.Undeploy(testutil.Within(t, r.Ctx, 10*time.Second)))
}
