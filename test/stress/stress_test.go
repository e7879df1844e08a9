package stress

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

const anyPort = "127.0.0.1:0"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newRuntime's runtime closes after the test's clients have.
func newRuntime(t *testing.T, opts ...vertigo.Option) *testutil.Runtime {
	r := testutil.New(t, opts...)
	t.Cleanup(func() { _ = r.Close(context.Background()) }) // a test that cares has closed it already
	return r
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	testutil.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	testutil.OK(t, conn.SetReadDeadline(time.Now().Add(testutil.Patience)))
	return conn
}

func readLine(t *testing.T, conn net.Conn) string {
	t.Helper()
	line, err := bufio.NewReader(conn).ReadString('\n')
	testutil.OK(t, err)
	return strings.TrimSpace(line)
}

func TestStreamingClientsStarveNeitherANewClientNorATimer(t *testing.T) {
	const clients = 64
	var (
		writers   sync.WaitGroup
		over      atomic.Bool
		addr      string
		ctx       *vertigo.Context
		streaming = make(chan struct{}, clients)
	)
	t.Cleanup(writers.Wait)
	r := newRuntime(t)
	defer over.Store(true)
	r.Deploy(func(c *vertigo.Context) error {
		s, err := server.ListenTCP(c, anyPort, func(conn net.Conn) {
			fmt.Fprintln(conn, "hello")
			for n, lines := 0, bufio.NewScanner(conn); !over.Load() && lines.Scan(); n++ {
				if n == 0 {
					streaming <- struct{}{}
				}
				for began := time.Now(); time.Since(began) < 5*time.Microsecond; { // slower than the clients write
					continue
				}
			}
		})
		if err == nil {
			ctx, addr = c, s.Addr().String()
		}
		return err
	})
	conns := make([]net.Conn, clients)
	for i := range conns {
		conns[i] = dial(t, addr)
		testutil.Equal(t, readLine(t, conns[i]), "hello")
	}
	lines := []byte(strings.Repeat("a line of a stream that never ends\n", 1000))
	for _, conn := range conns {
		writers.Go(func() {
			for err := error(nil); err == nil; { // until the test closes it
				_, err = conn.Write(lines)
			}
		})
	}
	for range clients {
		testutil.Receive(t, streaming)
	}

	ticks := make(chan struct{}, 1)
	ctx.Every(time.Millisecond, func() {
		if len(ticks) == 0 {
			ticks <- struct{}{}
		}
	})
	for range 3 {
		testutil.Equal(t, readLine(t, dial(t, addr)), "hello")
		testutil.Receive(t, ticks)
	}
}

// saver's Stop takes a moment, and fails if it is cancelled.
type saver struct{ saved chan<- error }

func (saver) Start(*vertigo.Context) error { return nil }

func (s saver) Stop(ctx context.Context) error {
	_, err := future.Blocking(ctx, func(ctx context.Context) (bool, error) {
		return true, vertigo.Sleep(ctx, 20*time.Millisecond)
	}).Await(ctx)
	s.saved <- err
	return err
}

func TestAStalledUploadLeavesAnotherVerticleTimeToSave(t *testing.T) {
	r := newRuntime(t)
	saved, halfRead, uploaded := make(chan error, 1), make(chan error, 1), make(chan error, 1)
	testutil.OK(t, testutil.Err(deploy.Verticle(r.Ctx, func() saver { return saver{saved} }))) // first, so it stops last
	var addr string
	r.Deploy(func(ctx *vertigo.Context) error {
		s, err := server.ListenHTTP(ctx, anyPort, http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
			halfRead <- testutil.Err(io.ReadFull(req.Body, make([]byte, 4)))
			uploaded <- testutil.Err(io.ReadAll(req.Body))
		}))
		if err == nil {
			addr = s.Addr().String()
		}
		return err
	})
	fmt.Fprint(dial(t, addr), "POST / HTTP/1.1\r\nHost: stress\r\nContent-Length: 8\r\n\r\nhalf")
	testutil.OK(t, testutil.Receive(t, halfRead))

	testutil.Says(t, r.Close(testutil.Within(t, context.Background(), 2*time.Second)), "stuck", addr)
	testutil.OK(t, testutil.Receive(t, saved))
	if testutil.Receive(t, uploaded) == nil {
		t.Error("half an upload was read as a whole one")
	}
}

func TestANewConnectionPassesOverAMemberThatIsRestarting(t *testing.T) {
	for _, c := range []struct {
		loops, members int
		down           []int
	}{
		{loops: 1, members: 2, down: []int{0}},
		{loops: 2, members: 2, down: []int{1}},
		{loops: 2, members: 3, down: []int{0}},
		{loops: 2, members: 3, down: []int{0, 1}},
		{loops: 2, members: 3, down: []int{1, 2}},
	} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			r := newRuntime(t, vertigo.WithEventLoops(c.loops))
			var addr atomic.Value
			lives := make([]*vertigo.Context, c.members) // the first of each
			crashed, listening, mayListen := make(chan struct{}, c.members), make(chan struct{}, 2*c.members), future.NewPromise[bool](nil)
			defer mayListen.Complete(true)
			r.Deploy(func(ctx *vertigo.Context) error {
				index, _ := ctx.Instance()
				if lives[index] == nil {
					lives[index] = ctx
					ctx.OnClose(func(context.Context) error {
						crashed <- struct{}{}
						return nil
					})
				} else if _, err := mayListen.Future().Await(ctx); err != nil { // so the back-off lasts as long as the test needs
					return err
				}
				s, err := server.ListenTCP(ctx, anyPort, func(conn net.Conn) { fmt.Fprintln(conn, index) }, server.ShareAs("members"))
				if err == nil {
					addr.Store(s.Addr().String())
					listening <- struct{}{}
				}
				return err
			}, deploy.Instances(c.members), deploy.Supervise(actor.Restart(1, time.Minute)))
			greeters := func() int {
				seen := map[string]bool{}
				for range 4 * c.members {
					seen[readLine(t, dial(t, addr.Load().(string)))] = true
				}
				return len(seen)
			}

			for _, index := range c.down {
				testutil.OK(t, lives[index].Post(func() { panic("planned") }))
				testutil.Receive(t, crashed)
			}
			testutil.Equal(t, greeters(), c.members-len(c.down))

			mayListen.Complete(true)
			for range c.members + len(c.down) {
				testutil.Receive(t, listening)
			}
			testutil.Equal(t, greeters(), c.members)
		})
	}
}
