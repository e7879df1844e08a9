package server_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/net/nettest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

// accepting returns a site whose connections stay open, and are handed to the test.
func accepting(r *testutil.Runtime, opts ...server.Option) (site, <-chan net.Conn) {
	conns := make(chan net.Conn, 1)
	return serveTCP(r, func(c net.Conn) {
		conns <- c
		_, _, _ = future.Recv(vertigo.Current(), make(chan struct{}))
	}, opts...), conns
}

func TestAConnIsANetConn(t *testing.T) {
	serving, trusting := certificates()
	for name, c := range map[string]struct {
		dialledFirst     bool
		listens, dialing *tls.Config
	}{"accepted": {}, "dialled": {dialledFirst: true}, "encrypted": {true, serving, trusting}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var listenOpts, dialOpts []server.Option
			if c.listens != nil {
				listenOpts, dialOpts = []server.Option{server.TLS(c.listens)}, []server.Option{server.TLS(c.dialing)}
			}
			r := newRuntime(t, 1)
			s, conns := accepting(r, listenOpts...)
			nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
				if c2, err = server.Dial(r.Ctx, s.addr, dialOpts...); err != nil {
					return nil, nil, nil, err
				}
				c1 = <-conns
				if c.dialledFirst {
					c1, c2 = c2, c1
				}
				return c1, c2, func() { testutil.Is(t, errors.Join(c1.Close(), c2.Close()), nil) }, nil
			})
		})
	}
}

func heapInUse() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestWritersWaitBeforeTheirBytesAreCopied(t *testing.T) {
	const total = 24 << 20
	for _, writers := range []int{1, 256} {
		for _, overHTTP := range []bool{false, true} {
			r, begun, size := newRuntime(t, 1), make(chan struct{}), total/writers
			data := make([]byte, total)
			for i := range writers {
				copy(data[i*size:], bytes.Repeat([]byte{byte(i)}, size))
			}
			flood := func(w io.Writer) {
				ctx, done := vertigo.Current(), make(chan struct{}, writers)
				for i := range writers {
					testutil.Is(t, ctx.Post(func() {
						testutil.Is(t, testutil.Err(w.Write(data[i*size:][:size])), nil)
						done <- struct{}{}
					}), nil)
				}
				testutil.Is(t, ctx.Post(func() { close(begun) }), nil)
				for range writers {
					_, _, _ = future.Recv(ctx, done)
				}
			}
			before := heapInUse()
			var stream io.Reader
			if overHTTP {
				response, err := clientFor(t, false).Get(serveHTTP(r, func(w http.ResponseWriter, _ *http.Request) { flood(w) }).url("/"))
				testutil.OK(t, err)
				defer func() { _ = response.Body.Close() }()
				stream = response.Body
			} else {
				stream = dial(t, serveTCP(r, func(c net.Conn) { flood(c) }).addr, "")
			}
			<-begun
			if held := heapInUse() - before; held > total/2 {
				t.Errorf("%d bytes are held for %d writers", held, writers)
			}
			got := make([]byte, total)
			testutil.Must(io.ReadFull(stream, got))
			testutil.Equal(t, bytes.Equal(got, data), true)
		}
	}
}

func TestAWriteCutShortSaysHowMuchWillGoOut(t *testing.T) {
	r := newRuntime(t, 1)
	s, conns := accepting(r)
	client, conn, data := dial(t, s.addr, ""), <-conns, make([]byte, 32<<20)
	var n int
	r.In(s.ctx, func() {
		testutil.Is(t, conn.SetWriteDeadline(time.Now().Add(brief)), nil)
		var err error
		n, err = conn.Write(data)
		testutil.Is(t, err, os.ErrDeadlineExceeded)
		testutil.Is(t, errors.Join(conn.SetWriteDeadline(time.Time{}), s.ctx.Post(func() { _ = conn.Close() })), nil)
		more, err := conn.Write(data)
		testutil.Is(t, err, net.ErrClosed)
		n += more
	})
	testutil.Equal(t, len(rest(t, client)), n)
}

func TestAWaitingWriteOutlastsTheConnectionsHandler(t *testing.T) {
	r, data, returned := newRuntime(t, 1), make([]byte, 16<<20), make(chan struct{})
	client := dial(t, serveTCP(r, func(c net.Conn) {
		defer close(returned)
		testutil.Is(t, vertigo.Current().Post(func() { testutil.Is(t, testutil.Err(c.Write(data)), nil) }), nil)
		testutil.Is(t, vertigo.Sleep(vertigo.Current(), time.Millisecond), nil)
	}).addr, "")
	<-returned
	testutil.Equal(t, len(rest(t, client)), len(data))
}

func TestALoopOfCallsThatNeedNoWaitGivesWay(t *testing.T) {
	r, rounds := newRuntime(t, 1), make(chan bool, 1)
	// repeat reports whether another task ran.
	repeat := func(times int, call func()) {
		other := false
		testutil.Is(t, vertigo.Current().Post(func() { other = true }), nil)
		for i := 0; i < times && !other; i++ {
			call()
		}
		rounds <- other
	}
	// Empty writes can never fill the buffer, however slow the reader is.
	dial(t, serveTCP(r, func(c net.Conn) { repeat(1<<20, func() { _, _ = c.Write(nil) }) }, server.WriteBuffer(1000)).addr, "")
	testutil.Equal(t, <-rounds, true)
	dial(t, serveTCP(r, func(c net.Conn) { _ = c.Close(); repeat(1<<20, func() { _, _ = c.Read(nil) }) }).addr, "")
	testutil.Equal(t, <-rounds, true)
	s := serveHTTP(r, func(w http.ResponseWriter, req *http.Request) {
		one := make([]byte, 1)
		testutil.Must(req.Body.Read(one))
		repeat(1<<20, func() { _, _ = req.Body.Read(one[:0]) })
		repeat(1<<20, func() { _, _ = w.Write(nil) })
	}, server.WriteBuffer(1000))
	dial(t, s.addr, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\nab")
	testutil.Are(t, []bool{<-rounds, <-rounds}, true, true)
}

func TestTasksShareALoggerOnAConnectionThatKeepsUp(t *testing.T) {
	const tasks, lines, line = 8, 2000, "a line of a log, of fifty bytes with its line feed"
	r := newRuntime(t, 1)
	s, conns := accepting(r)
	client, logger := dial(t, s.addr, ""), log.New(<-conns, "", 0)
	for range 3 { // over the rounds, more is written than the buffer holds
		r.In(s.ctx, func() {
			for range tasks {
				s.ctx.Spawn(func(context.Context) error {
					for range lines {
						logger.Print(line[:49])
					}
					return nil
				})
			}
		})
		testutil.Must(io.ReadFull(client, make([]byte, tasks*lines*50)))
	}
	ticks(r)
}
