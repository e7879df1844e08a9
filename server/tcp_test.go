package server_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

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
		rig.Is(t, <-failures, os.ErrDeadlineExceeded)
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
