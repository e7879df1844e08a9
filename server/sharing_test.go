package server_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

// named answers with its name and instance. It panics on /crash, and /slow takes a while.
type named struct {
	name string
	addr *atomic.Value
	fail error
}

func (n named) build() named { return n }

func (n named) Start(ctx *vertigo.Context) error {
	index, _ := ctx.Instance()
	s, err := server.ListenHTTP(ctx, anyPort, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx.MustBeInTask()
		if r.URL.Path == "/crash" {
			panic("boom")
		}
		fmt.Fprint(w, n.name, index)
	}), server.ShareAs("site"), server.Grace(5*time.Second))
	if err != nil {
		return err
	}
	n.addr.Store("http://" + s.Addr().String())
	return errors.Join(vertigo.Sleep(ctx, 5*time.Millisecond), n.fail)
}

func TestConnectionsRotateOverLoopsAndThenMembers(t *testing.T) {
	r, url := newRuntime(t, 2), new(atomic.Value)
	testutil.Must(deploy.Verticle(r.Ctx, named{addr: url}.build, deploy.Instances(5)))
	shares := map[string]int{}
	for range 120 {
		shares[get(url.Load().(string))]++
	}
	testutil.Are(t, slices.Sorted(maps.Values(shares)), 20, 20, 20, 30, 30)

	client := newClient(t, &http.Transport{})
	first := fetch(client, url.Load().(string), nil)
	for range 5 {
		testutil.Equal(t, fetch(client, url.Load().(string), nil), first)
	}
}

func TestAnyMemberMayLeaveAndTheLastClosesTheSocket(t *testing.T) {
	for range 100 { // among other timers, Go keeps a stopped one, and all that it leads to
		defer time.AfterFunc(10*time.Minute, func() {}).Stop()
	}
	r := newRuntime(t, 2)
	free := testutil.Must(net.Listen("tcp", anyPort))
	ignore := func(net.Conn) {}
	testutil.Says(t, testutil.Err(server.ListenTCP(r.Ctx, free.Addr().String(), ignore)), "in use")
	testutil.OK(t, free.Close())

	for network, addr := range map[string]string{"tcp": free.Addr().String(), "unix": "unix:" + filepath.Join(t.TempDir(), "s")} {
		member := func(name string) (d *deploy.Deployment, state weak.Pointer[[64]byte]) {
			return r.Deploy(func(ctx *vertigo.Context) error {
				own := new([64]byte)
				state = weak.Make(own)
				return testutil.Err(server.ListenTCP(ctx, addr, func(c net.Conn) { fmt.Fprint(c, name, own[0]) }))
			}), state
		}
		ask := func() string {
			conn, err := net.Dial(network, strings.TrimPrefix(addr, "unix:"))
			if err != nil {
				return "refused"
			}
			defer func() { _ = conn.Close() }()
			return rest(t, conn)
		}
		first, state := member("a")
		second, _ := member("b")
		testutil.Are(t, []string{ask(), ask()}, "a0", "b0")
		testutil.OK(t, first.Undeploy(r.Ctx))
		testutil.Are(t, []string{ask(), ask()}, "b0", "b0")
		collectGarbage(t, "the member that left", state)
		testutil.OK(t, second.Undeploy(r.Ctx))
		testutil.Equal(t, ask(), "refused")
		member("c")
		testutil.Equal(t, ask(), "c0")
	}
}

func TestWhoSharesAndWhoIsRefused(t *testing.T) {
	r := newRuntime(t, 1)
	serving, _ := certificates()
	listen := func(opts ...server.Option) (*server.Server, error) {
		return server.ListenHTTP(r.Ctx, anyPort, http.NotFoundHandler(), opts...)
	}
	port := func(opts ...server.Option) string { return testutil.Must(listen(opts...)).Addr().String() }
	a := server.ShareAs("a")
	private, shared := port(), port(a)
	testutil.Are(t, []bool{private == port(), shared == port(server.ShareAs("b")), shared == port(a)}, false, false, true)
	testutil.Equal(t, port(server.ShareAs("tls"), server.TLS(serving)), port(server.ShareAs("tls"), server.TLS(serving.Clone())))

	parallel, _ := r.Instance(deploy.MultiThreadedWorker())
	closed, d := r.Instance()
	testutil.OK(t, d.Undeploy(r.Ctx))
	ignore := func(net.Conn) {}
	for want, err := range map[string]error{
		"belongs to an HTTP server":         testutil.Err(server.ListenTCP(r.Ctx, anyPort, ignore, a)),
		"IdleTimeout 2m0s, and this has 1s": testutil.Err(listen(a, server.IdleTimeout(time.Second))),
		"other TLS settings":                testutil.Err(listen(a, server.TLS(serving))),
		"no certificate":                    testutil.Err(listen(server.TLS(&tls.Config{}))),
		"must be positive":                  testutil.Err(listen(server.MaxBodySize(0))),
		"does not apply":                    testutil.Err(listen(server.DropSlowReaders())),
		"nil handler":                       testutil.Err(listen(server.Middleware(func(http.Handler) http.Handler { return nil }))),
		"handler is nil":                    testutil.Err(server.ListenHTTP(r.Ctx, anyPort, nil)),
		"host:port":                         testutil.Err(server.ListenTCP(r.Ctx, "8080", ignore)),
		"needs port 0":                      testutil.Err(server.ListenTCP(r.Ctx, "127.0.0.1:1", ignore, a)),
		"multi-threaded":                    testutil.Err(server.ListenTCP(parallel, anyPort, ignore)),
		"closed":                            testutil.Err(server.ListenTCP(closed, anyPort, ignore)),
	} {
		testutil.Says(t, err, want)
	}
}

func TestARestartOrAReplaceFailsNoOtherRequest(t *testing.T) {
	r, url := newRuntime(t, 2), new(atomic.Value)
	d := testutil.Must(deploy.Verticle(r.Ctx, named{"v1-", url, nil}.build, deploy.Supervise(actor.Restart(100, time.Millisecond))))
	address := url.Load().(string)
	var answers testutil.List[string]
	var stop atomic.Bool
	var load sync.WaitGroup
	for _, keepAlive := range []bool{true, true, false} {
		client := newClient(t, &http.Transport{DisableKeepAlives: !keepAlive})
		load.Go(func() {
			for !stop.Load() {
				answers.Add(fetch(client, address, strings.NewReader("a POST is never retried")))
			}
		})
	}
	for range 3 {
		testutil.Equal(t, get(address+"/crash"), "500 Internal Server Error")
		testutil.Equal(t, get(address), "200 v1-0")
	}
	testutil.Is(t, deploy.Replace(r.Ctx, d, named{"broken-", url, io.EOF}.build), io.EOF)
	testutil.OK(t, deploy.Replace(r.Ctx, d, named{"v2-", url, nil}.build))
	testutil.Equal(t, get(address), "200 v2-0")
	stop.Store(true)
	load.Wait()
	for _, answer := range answers.All() {
		if answer != "200 v1-0" && answer != "200 v2-0" {
			t.Fatalf("a request got %q", answer)
		}
	}
}
