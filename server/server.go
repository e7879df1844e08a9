// Package server has HTTP and TCP servers that run on a verticle's own context, and that instances share.
//
// The first instance to listen on an address binds it and the others join. Each new connection goes in
// rotation to a loop that has members, then in rotation to a member on that loop, and stays there.
//
// Handlers are tasks: they use the verticle's state without locks, and their reads, writes and requests
// suspend only themselves. Code that blocks or starts goroutines, such as http.TimeoutHandler and
// httputil.ReverseProxy, must go in the [Middleware] option, which runs off the loop.
//
// An address is "host:port", or "unix:" and a path. A multi-threaded worker can neither listen nor dial,
// and under the test kit servers listen in memory. An instance that has begun to stop gets a Server that binds nothing.
package server

import (
	std "context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// Server is one instance's membership of a socket. It closes with that instance.
// Its methods may be called from any goroutine.
type Server struct {
	owner   *core.Context
	addr    net.Addr
	handler http.Handler   // runs as a task
	outer   http.Handler   // the middleware, if any
	serve   func(net.Conn) // for TCP
	link    container.Link[core.Resource]

	mu     sync.Mutex
	member *member // nil once it is left to the next life, or if it was born closed
	closed bool    // by Close, so no later life may inherit the member
}

// ListenHTTP serves HTTP/1.1 and HTTP/2 on addr. Each request runs h as a task of ctx, with a context that
// derives from ctx and ends when the client goes. So h may use the verticle's state and wait, but must not
// block: see [Middleware]. A panic gives status 500, and is then handled as any other.
func ListenHTTP(ctx *context.Context, addr string, h http.Handler, opts ...Option) (*Server, error) {
	if h == nil {
		return nil, errors.New("server: the handler is nil")
	}
	return (&Server{handler: h}).listen(ctx, addr, protocolHTTP, opts)
}

// ListenTCP runs serve as a task of ctx for each connection to addr, and closes the connection when it
// returns. The connection is a [*Conn], so the instance serves others while serve reads, writes or waits.
func ListenTCP(ctx *context.Context, addr string, serve func(net.Conn), opts ...Option) (*Server, error) {
	if serve == nil {
		return nil, errors.New("server: the handler is nil")
	}
	return (&Server{serve: serve}).listen(ctx, addr, protocolTCP, opts)
}

func (s *Server) listen(ctx *context.Context, addr string, p protocol, opts []Option) (*Server, error) {
	s.owner = (*core.Context)(ctx)
	set, err := settingsFor(s.owner, p, opts)
	if err == nil {
		err = s.wrap(set.middleware)
	}
	var at endpoint
	if err == nil {
		at, err = endpointOf(addr, set.shareAs)
	}
	if err == nil {
		err = s.enter(at, set)
	}
	if err != nil {
		return nil, fmt.Errorf("server: listening on %.200q: %w", addr, err)
	}
	return s, nil
}

// enter takes over what the instance's last life left on this address, or joins the socket anew.
func (s *Server) enter(at endpoint, set settings) error {
	m := inherit(s.owner, at, set)
	if m == nil && s.owner.Reached(core.EndIntake) && !s.owner.Reached(core.Cancel) {
		s.addr = at // a restart during a drain must not fail for want of a server that has drained
		return nil
	}
	if m == nil {
		var err error
		if m, err = join(s.owner, at, set); err != nil {
			return err
		}
	}
	s.member, s.addr = m, m.socket.listener.Addr()

	s.mu.Lock() // so that the owner's phases find the member served
	defer s.mu.Unlock()
	if !s.owner.Attach(&s.link, (*ownedServer)(s), core.Crash|core.Cancel) {
		m.abort()
		return core.ErrClosed
	}
	m.serveWith(s)
	if s.owner.Reached(core.EndIntake) {
		m.drain()
	}
	return nil
}

// Addr returns the address that the socket is bound to.
func (s *Server) Addr() net.Addr { return s.addr }

// Close leaves the socket, which closes with its last member, and returns. Requests in progress finish,
// and other connections are closed after the grace. Closing again does nothing.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.member; m != nil && !s.closed {
		s.closed = true
		m.drain()
		std.AfterFunc(m.aborted, func() { s.owner.Detach(&s.link) }) // until then, a stop must wait for it
	}
	return nil
}

func (s *Server) current() *member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.member
}

// ownedServer keeps the runtime's callbacks out of Server's methods.
type ownedServer Server

func (o *ownedServer) OnPhase(phase core.Phase, req *stopping.Request) {
	s := (*Server)(o)
	m := s.current()
	if m == nil {
		return
	}
	switch phase {
	case core.EndIntake:
		m.drain()
	case core.JoinIntake:
		// A stop may come here twice, and must not wait again for what it has cut off.
		if m.aborted.Err() == nil && req.Overruns(m.busy.Wait) {
			m.abort()
			req.Stuck(s.owner, fmt.Sprintf("a request to the server on %v", s.addr))
		}
	case core.Crash:
		s.mu.Lock()
		closed := s.closed
		s.member = nil
		s.mu.Unlock()
		m.orphan()
		if closed {
			m.Discard(nil)
		} else {
			s.owner.Supervisor().Handover().Put(handoverKey{m.socket.at}, m)
		}
	case core.Cancel:
		m.abort()
	default:
	}
}
