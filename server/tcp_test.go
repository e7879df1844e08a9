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
	"github.com/vertigo/vertigo/internal/rig"
	"github.com/vertigo/vertigo/server"
)

func echo(c net.Conn) { _, _ = io.Copy(c, c) }

func TestAVerticleDialsItsNeighbourOnOneLoop(t *testing.T) {
	serving, trusting := certificates()
	for _, opts := range [][2][]server.Option{{}, {{server.TLS(serving)}, {server.TLS(trusting)}}} {
		r := newRig(t, 1)
		s := serveTCP(r, echo, opts[0]...)
		dial(t, s.addr, "") // a silent client holds nothing up
		sent := bytes.Repeat([]byte("0123456789"), 400_000)
		r.In(r.Ctx, func() {
			conn := rig.Must(server.Dial(r.Ctx, s.addr, opts[1]...))
			rig.Equal(t, conn.TLS() != nil, opts[1] != nil)
			rig.Is(t, conn.SetReadDeadline(time.Now().Add(time.Millisecond)), nil)
			rig.Is(t, rig.Err(conn.Read(make([]byte, 1))), os.ErrDeadlineExceeded)
			rig.Is(t, conn.SetReadDeadline(time.Time{}), nil)
			r.Ctx.Spawn(func(context.Context) error { return errors.Join(rig.Err(conn.Write(sent)), conn.CloseWrite()) })
			rig.Equal(t, bytes.Equal(rig.Must(io.ReadAll(conn)), sent), true)
			rig.Is(t, conn.Close(), nil)
			rig.Is(t, rig.Err(conn.Write(sent)), net.ErrClosed)
		})
		rig.Are(t, r.Panics.All())
	}
}

func TestOneSlowReaderCannotHoldUpABroadcast(t *testing.T) {
	r, joined := newRig(t, 1), make(chan net.Conn, 2)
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
			rig.Must(toQuick.Write(block))
		})
		rig.Must(io.ReadFull(quick, make([]byte, len(block))))
	}
	rig.Is(t, rig.Err(toSlow.Write(block)), server.ErrSlowReader)
}

func TestAPeerThatDoesNothingIsCutOff(t *testing.T) {
	r, failures := newRig(t, 1), make(chan error, 3)
	flood := func(c net.Conn) {
		var err error
		for block := make([]byte, 1<<16); err == nil; {
			_, err = c.Write(block)
		}
		failures <- err
	}
	dial(t, serveTCP(r, flood, server.IdleTimeout(brief)).addr, "")
	dial(t, serveTCP(r, func(c net.Conn) { failures <- rig.Err(c.Read(make([]byte, 1))) }, server.IdleTimeout(brief)).addr, "")
	dial(t, serveTCP(r, func(c net.Conn) { _ = c.SetWriteDeadline(time.Now().Add(brief)); flood(c) }).addr, "")
	ticks(r)
	for range 3 {
		err := <-failures
		rig.Equal(t, errors.Is(err, os.ErrDeadlineExceeded) || strings.Contains(err.Error(), "idle"), true)
	}
	serving, _ := certificates()
	rest(t, dial(t, serveTCP(r, echo, server.TLS(serving), server.HeaderTimeout(brief)).addr, ""))
}

func TestConnectionsEndWithTheirOwner(t *testing.T) {
	r, heard := newRig(t, 1), make(chan string, 1)
	s := serveTCP(r, func(c net.Conn) { heard <- rest(t, c) })
	ctx, d := r.Instance()
	conn := rig.Must(server.Dial(ctx, s.addr))
	for _, start := range []func(func(context.Context) error){ctx.Spawn, ctx.Go} {
		start(func(context.Context) error { return rig.Err(conn.Read(make([]byte, 1))) })
	}
	ctx.OnClose(func(context.Context) error { return rig.Err(io.WriteString(conn, "goodbye")) })
	rig.OK(t, d.Undeploy(r.Ctx))
	rig.Equal(t, <-heard, "goodbye")

	open := serveTCP(r, echo)
	client := dial(t, open.addr, "x")
	rig.Must(client.Read(make([]byte, 1)))
	rig.OK(t, open.Undeploy(r.Ctx))
	rest(t, client)
	rig.Says(t, rig.Err(server.Dial(r.Ctx, open.addr)), "refused")

	rest(t, dial(t, serveTCP(r, func(net.Conn) { panic("boom") }).addr, ""))
	r.In(r.Ctx, func() { rig.Equal(t, r.Panics.Len(), 1) })
}

// A handler that polls with a deadline would otherwise spin, and never give its loop back.
func TestAClosedConnectionDoesNotReportATimeout(t *testing.T) {
	r, failures := newRig(t, 1), make(chan error, 2)
	readAgain := func(c net.Conn) { failures <- rig.Err(c.Read(make([]byte, 1))) }
	dial(t, serveTCP(r, readAgain, server.IdleTimeout(brief)).addr, "")
	dial(t, serveTCP(r, func(c net.Conn) {
		rig.Is(t, c.SetWriteDeadline(time.Now().Add(10*brief)), nil)
		rig.Is(t, rig.Err(c.Write(make([]byte, 16<<20))), os.ErrDeadlineExceeded)
		readAgain(c)
	}).addr, "")
	for range 2 {
		err := <-failures
		rig.Is(t, err, net.ErrClosed)
		rig.Equal(t, errors.Is(err, os.ErrDeadlineExceeded), false)
	}
}

func TestANewDeadlineReachesAWriteThatIsWaiting(t *testing.T) {
	r, failure := newRig(t, 1), make(chan error, 1)
	dial(t, serveTCP(r, func(c net.Conn) {
		rig.Is(t, vertigo.Current().Post(func() { rig.Is(t, c.SetDeadline(time.Now()), nil) }), nil)
		failure <- rig.Err(c.Write(make([]byte, 16<<20)))
	}, server.IdleTimeout(5*time.Second)).addr, "")
	err := <-failure
	rig.Is(t, err, os.ErrDeadlineExceeded)
	rig.Equal(t, strings.Contains(err.Error(), "idle"), false)
}

func TestCancellingOneReadLeavesAnotherWaiting(t *testing.T) {
	r := newRig(t, 1)
	conn := rig.Must(server.Dial(r.Ctx, serveTCP(r, echo).addr))
	read := func(context.Context) error { return rig.Err(conn.Read(make([]byte, 1))) }
	for range 10 {
		result := make(chan error, 1)
		ctx, d := r.Instance()
		rig.OK(t, r.Ctx.Post(func() { result <- read(r.Ctx) }))
		ctx.Spawn(read)
		ctx.Go(read)
		rig.OK(t, d.Undeploy(rig.Within(t, r.Ctx, 5*time.Second)))
		rig.Must(conn.Write([]byte("x")))
		rig.OK(t, <-result)
	}
	rig.Are(t, r.Panics.All())
}
