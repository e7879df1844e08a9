package server

import (
	std "context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

type tcpProtocol struct {
	member *member
	tls    *tls.Config
}

func (p *tcpProtocol) accept(c *trackedConn) {
	if s := p.member.serving.Load(); s != nil && p.tls == nil {
		p.post(s, c, c)
		return
	}
	p.member.socket.registry.rt.Go(ioRole, func() {
		if p.tls == nil {
			p.postWhenServed(c, c)
			return
		}
		secured := tls.Server(c, p.tls)
		limit, cancel := std.WithTimeout(p.member.aborted, p.member.socket.settings.HeaderTimeout)
		defer cancel()
		if secured.HandshakeContext(limit) != nil {
			_ = c.Close() // the client has been sent the alert
			return
		}
		p.postWhenServed(c, secured)
	})
}

func (p *tcpProtocol) postWhenServed(c *trackedConn, stream net.Conn) {
	if s := p.member.server(std.Background()); s != nil {
		p.post(s, c, stream)
	} else {
		_ = c.Close() // no life will serve it
	}
}

func (p *tcpProtocol) post(s *Server, c *trackedConn, stream net.Conn) {
	rt := s.owner.Runtime()
	s.owner.Enqueue(func() {
		if s.owner.Reached(core.Cancel) { // it crashed first
			rt.Go(ioRole, func() { p.postWhenServed(c, stream) })
			return
		}
		conn := newConn(rt, c, stream, p.member.socket.settings.limits, nil)
		c.tcp.Store(conn)
		defer conn.end()
		s.serve(conn)
	})
}

func (p *tcpProtocol) endLingering(std.Context) {
	for _, c := range p.member.connections() {
		if conn := c.tcp.Load(); conn != nil {
			conn.endWithinGrace()
		} else {
			_ = c.Close() // no handler has begun on it
		}
	}
}

func (p *tcpProtocol) cancelTasks() {
	for _, c := range p.member.connections() {
		if conn := c.tcp.Load(); conn != nil {
			conn.endWithinGrace()
		}
	}
}

func (p *tcpProtocol) close() {}

// Dial connects to addr and returns a connection that ctx owns. It stays open through the verticle's Stop,
// and is closed among its close hooks. In a task, Dial suspends only that task.
func Dial(ctx *context.Context, addr string, opts ...Option) (*Conn, error) {
	conn, err := dial((*core.Context)(ctx), addr, opts)
	if err != nil {
		return nil, fmt.Errorf("server: dialling %.200q: %w", addr, err)
	}
	return conn, nil
}

func dial(owner *core.Context, addr string, opts []Option) (*Conn, error) {
	set, err := settingsFor(owner, protocolDial, opts)
	if err != nil {
		return nil, err
	}
	at, err := endpointOf(addr, "")
	if err != nil {
		return nil, err
	}
	connect := new(net.Dialer).DialContext
	if set.tls != nil {
		connect = (&tls.Dialer{Config: set.tls}).DialContext
	}
	limit, cancel := std.WithTimeout(owner.Public(), set.HeaderTimeout)
	defer cancel()
	var stream net.Conn
	_ = offload(owner.Runtime(), func() { stream, err = connect(limit, at.network, at.address) }, cancel) // err says so too
	if err != nil {
		return nil, err
	}
	raw := stream
	if secured, ok := stream.(*tls.Conn); ok {
		raw = secured.NetConn()
	}
	owned := new(dialled)
	conn := newConn(owner.Runtime(), raw, stream, set.limits, func() { owner.Detach(&owned.link) })
	owned.conn = conn
	if !owner.Attach(&owned.link, owned, core.Cancel) {
		conn.fail(core.ErrClosed)
		return nil, core.ErrClosed
	}
	return conn, nil
}

type dialled struct {
	conn *Conn
	link container.Link[core.Resource]
}

func (d *dialled) OnPhase(phase core.Phase, req *core.StopRequest) {
	if phase == core.Release {
		d.conn.endWithinGrace()
		d.conn.fail(d.conn.open.Wait(req.Context))
	}
}

// offload runs a call that may block. If the caller's wait is cut short, interrupt must make the call return.
// It reports what cut the wait short.
func offload(rt *core.Runtime, call, interrupt func()) (cause error) {
	limit, mayBlock := core.WaitLimit()
	if mayBlock {
		call()
		return nil
	}
	var done executor.Signal
	rt.Go(ioRole, func() {
		defer done.Fire()
		call()
	})
	if cause = done.Wait(limit); cause != nil {
		interrupt()
		done.WaitRegardless()
	}
	return cause
}
