package server_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

func echo(c net.Conn) { _, _ = io.Copy(c, c) }

func TestAVerticleDialsItsNeighbourOnOneLoop(t *testing.T) {
	serving, trusting := certificates()
	for _, opts := range [][2][]server.Option{{}, {{server.TLS(serving)}, {server.TLS(trusting)}}} {
		r := newRuntime(t, 1)
		s := serveTCP(r, echo, opts[0]...)
		dial(t, s.addr, "") // a silent client holds nothing up
		sent := bytes.Repeat([]byte("0123456789"), 400_000)
		r.In(r.Ctx, func() {
			conn := testutil.Must(server.Dial(r.Ctx, s.addr, opts[1]...))
			testutil.Equal(t, conn.TLS() != nil, opts[1] != nil)
			testutil.Is(t, conn.SetReadDeadline(time.Now().Add(time.Millisecond)), nil)
			testutil.Is(t, testutil.Err(conn.Read(make([]byte, 1))), os.ErrDeadlineExceeded)
			testutil.Is(t, conn.SetReadDeadline(time.Time{}), nil)
			r.Ctx.Spawn(func(context.Context) error { return errors.Join(testutil.Err(conn.Write(sent)), conn.CloseWrite()) })
			testutil.Equal(t, bytes.Equal(testutil.Must(io.ReadAll(conn)), sent), true)
			testutil.Is(t, conn.Close(), nil)
			testutil.Is(t, testutil.Err(conn.Write(sent)), net.ErrClosed)
		})
		testutil.Are(t, r.Panics.All())
	}
}

func TestOneSlowReaderCannotHoldUpABroadcast(t *testing.T) {
	r, joined := newRuntime(t, 1), make(chan net.Conn, 2)
	s := serveTCP(r, func(c net.Conn) {
		joined <- c
		_, _ = io.Copy(io.Discard, c)
	}, server.DropSlowReaders())
	dial(t, s.addr, "")
	toSlow := <-joined
	quick := dial(t, s.addr, "")
	toQuick, block := <-joined, make([]byte, 1<<16)
	for dropped := error(nil); dropped == nil; {
		r.In(s.ctx, func() {
			_, dropped = toSlow.Write(block)
			testutil.Must(toQuick.Write(block))
		})
		testutil.Must(io.ReadFull(quick, make([]byte, len(block))))
	}
	testutil.Is(t, testutil.Err(toSlow.Write(block)), server.ErrSlowReader)
}

func TestAPeerThatDoesNothingIsCutOff(t *testing.T) {
	r, failures := newRuntime(t, 1), make(chan error, 3)
	flood := func(c net.Conn) {
		var err error
		for block := make([]byte, 1<<16); err == nil; {
			_, err = c.Write(block)
		}
		failures <- err
	}
	dial(t, serveTCP(r, flood, server.IdleTimeout(brief)).addr, "")
	dial(t, serveTCP(r, func(c net.Conn) { failures <- testutil.Err(c.Read(make([]byte, 1))) }, server.IdleTimeout(brief)).addr, "")
	dial(t, serveTCP(r, func(c net.Conn) { _ = c.SetWriteDeadline(time.Now().Add(brief)); flood(c) }).addr, "")
	ticks(r)
	for range 3 {
		err := <-failures
		testutil.Equal(t, errors.Is(err, os.ErrDeadlineExceeded) || strings.Contains(err.Error(), "idle"), true)
	}
	serving, _ := certificates()
	rest(t, dial(t, serveTCP(r, echo, server.TLS(serving), server.HeaderTimeout(brief)).addr, ""))
}

func TestConnectionsEndWithTheirOwner(t *testing.T) {
	r, heard := newRuntime(t, 1), make(chan string, 1)
	s := serveTCP(r, func(c net.Conn) { heard <- rest(t, c) })
	ctx, d := r.Instance()
	conn := testutil.Must(server.Dial(ctx, s.addr))
	for _, start := range []func(func(context.Context) error){ctx.Spawn, ctx.Go} {
		start(func(context.Context) error { return testutil.Err(conn.Read(make([]byte, 1))) })
	}
	ctx.OnClose(func(context.Context) error { return testutil.Err(io.WriteString(conn, "goodbye")) })
	testutil.OK(t, d.Undeploy(r.Ctx))
	testutil.Equal(t, <-heard, "goodbye")

	open := serveTCP(r, echo)
	client := dial(t, open.addr, "x")
	testutil.Must(client.Read(make([]byte, 1)))
	testutil.OK(t, open.Undeploy(r.Ctx))
	rest(t, client)
	testutil.Says(t, testutil.Err(server.Dial(r.Ctx, open.addr)), "refused")

	rest(t, dial(t, serveTCP(r, func(net.Conn) { panic("boom") }).addr, ""))
	r.In(r.Ctx, func() { testutil.Equal(t, r.Panics.Len(), 1) })
}

// A handler that polls with a deadline would otherwise spin, and never give its loop back.
func TestAClosedConnectionDoesNotReportATimeout(t *testing.T) {
	r, failures := newRuntime(t, 1), make(chan error, 1)
	read := func(c net.Conn) { failures <- testutil.Err(c.Read(make([]byte, 1))) }
	dial(t, serveTCP(r, read, server.IdleTimeout(brief)).addr, "")
	err := <-failures
	testutil.Is(t, err, net.ErrClosed)
	testutil.Equal(t, errors.Is(err, os.ErrDeadlineExceeded), false)
}

func TestANewDeadlineReachesAWriteThatIsWaiting(t *testing.T) {
	r, failure := newRuntime(t, 1), make(chan error, 1)
	dial(t, serveTCP(r, func(c net.Conn) {
		testutil.Is(t, vertigo.Current().Post(func() { testutil.Is(t, c.SetDeadline(time.Now()), nil) }), nil)
		failure <- testutil.Err(c.Write(make([]byte, 16<<20)))
	}, server.IdleTimeout(5*time.Second)).addr, "")
	err := <-failure
	testutil.Is(t, err, os.ErrDeadlineExceeded)
	testutil.Equal(t, strings.Contains(err.Error(), "idle"), false)
}

func TestCancellingOneReadLeavesAnotherWaiting(t *testing.T) {
	r := newRuntime(t, 1)
	conn := testutil.Must(server.Dial(r.Ctx, serveTCP(r, echo).addr))
	read := func(context.Context) error { return testutil.Err(conn.Read(make([]byte, 1))) }
	for range 10 {
		result := make(chan error, 1)
		ctx, d := r.Instance()
		testutil.OK(t, r.Ctx.Post(func() { result <- read(r.Ctx) }))
		ctx.Spawn(read)
		ctx.Go(read)
		testutil.OK(t, d.Undeploy(testutil.Within(t, r.Ctx, 5*time.Second)))
		testutil.Must(conn.Write([]byte("x")))
		testutil.OK(t, <-result)
	}
	testutil.Are(t, r.Panics.All())
}
