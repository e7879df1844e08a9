package server

import (
	"context"
	"crypto/tls"
	"net"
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
		limit, cancel := context.WithTimeout(p.member.aborted, p.member.socket.settings.HeaderTimeout)
		defer cancel()
		if secured.HandshakeContext(limit) != nil {
			_ = c.Close() // the client has been sent the alert
			return
		}
		p.postWhenServed(c, secured)
	})
}

func (p *tcpProtocol) postWhenServed(c *trackedConn, stream net.Conn) {
	if s := p.member.server(context.Background()); s != nil {
		p.post(s, c, stream)
	} else {
		_ = c.Close() // no life will serve it
	}
}

func (p *tcpProtocol) post(s *Server, c *trackedConn, stream net.Conn) {
	rt := s.owner.Runtime()
	s.owner.Enqueue(func() {
		if p.member.hasEnded(s) {
			rt.Go(ioRole, func() { p.postWhenServed(c, stream) })
			return
		}
		conn := (&Conn{rt: rt, raw: c, stream: stream, limits: p.member.socket.settings.limits}).start()
		c.forTasks.Store(conn)
		defer conn.end()
		s.serve(conn)
	})
}

func (p *tcpProtocol) endLingering(context.Context) {
	for _, c := range p.member.connections() {
		c.endWithinGrace()
	}
}

func (p *tcpProtocol) cancelTasks() {
	for _, c := range p.member.connections() {
		if conn := c.forTasks.Load(); conn != nil {
			conn.endWithinGrace()
		}
	}
}

func (p *tcpProtocol) close() {}
