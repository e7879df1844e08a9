package server

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// member is an instance's share of a socket, with its connections. It outlives a crash: connections and
// requests that come in the gap wait for the next life's Server.
//
//	serving <-> orphaned      by a crash, and by the next life's listen
//	either -> draining        leaves the socket; after the grace, ends all but the requests in progress
//	orphaned -> forfeited     leaves the socket; refuses what waits, and has the grace to send the answers
//	any -> aborted            closes every connection
type member struct {
	socket   *socket
	lane     *executor.Lane
	group    *core.Group
	protocol protocolHandler
	busy     executor.Latch // open connections, net/http's goroutines for them, and unfinished requests

	serving  atomic.Pointer[Server] // nil between lives; written under mu
	draining atomic.Bool            // written under the registry's mutex
	loop     *loopMembers           // while it is in the rotation; guarded by the registry's mutex

	aborted, discarded         context.Context // the second also ends with the first
	markAborted, markDiscarded context.CancelFunc

	mu      sync.Mutex
	conns   container.List[*trackedConn]
	resumed chan struct{} // closed, and replaced, when a new life serves
}

// protocolHandler is a member's protocol.
type protocolHandler interface {
	accept(*trackedConn)
	// endLingering ends streams and idle connections. It may block until ctx ends.
	endLingering(ctx context.Context)
	// cancelTasks tells what a life was in the middle of that it has ended.
	cancelTasks()
	close()
}

// handoverKey is what a new life's listen must match to inherit a member.
type handoverKey struct{ at endpoint }

func inherit(owner *core.Context, at endpoint, set settings) *member {
	if owner.Supervisor() == nil {
		return nil
	}
	m, _ := owner.Supervisor().Handover().Claim(handoverKey{at}).(*member)
	if m != nil && m.socket.settings.admits(set) != nil {
		m.Discard(owner)
		return nil
	}
	return m
}

func join(owner *core.Context, at endpoint, set settings) (*member, error) {
	r := registryService.Of(owner.Runtime())
	s, err := r.hold(owner, at, set)
	if err != nil {
		return nil, err
	}
	m := &member{socket: s, lane: owner.Mailbox().Home(), group: owner.Group(), resumed: make(chan struct{})}
	m.aborted, m.markAborted = context.WithCancel(context.Background())
	m.discarded, m.markDiscarded = context.WithCancel(m.aborted)
	m.protocol = &tcpProtocol{m, set.tls}
	if set.protocol == protocolHTTP {
		m.protocol = newHTTPProtocol(m, set.tls)
	}

	// A replacement stands by, so that one that fails to start has taken no connection.
	r.mu.Lock()
	defer r.mu.Unlock()
	if !m.group.AtTakeOver(func(old, _ *core.Group) (func(), bool) {
		if !slices.ContainsFunc(s.loops.items, func(l *loopMembers) bool {
			return slices.ContainsFunc(l.members.items, func(other *member) bool { return other.group.Within(old) })
		}) {
			return nil, false
		}
		return m.takeOver, true
	}) {
		s.addMember(m)
	}
	return m, nil
}

// takeOver enters the rotation. The old members leave it as they begin to drain, which comes next.
func (m *member) takeOver() {
	m.socket.registry.mu.Lock()
	defer m.socket.registry.mu.Unlock()
	if !m.draining.Load() {
		m.socket.addMember(m)
	}
}

func (m *member) serveWith(s *Server) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serving.Store(s)
	close(m.resumed)
	m.resumed = make(chan struct{})
}

// server returns the Server of the current life, waiting for one, or nil if there will be none or ctx ends.
func (m *member) server(ctx context.Context) *Server {
	for {
		if s := m.serving.Load(); s != nil && !s.owner.Reached(core.Crash|core.Cancel) {
			return s
		}
		m.mu.Lock()
		s, resumed := m.serving.Load(), m.resumed
		m.mu.Unlock()
		if s != nil && !s.owner.Reached(core.Crash|core.Cancel) {
			return s
		}
		select {
		case <-resumed:
			m.awaitTurn(ctx)
		case <-ctx.Done():
			return nil
		case <-m.discarded.Done():
			return nil
		}
	}
}

// hasEnded reports whether a task that was queued for s must not begin: s has crashed, or was cut off.
func (m *member) hasEnded(s *Server) bool {
	return s.owner.Reached(core.Cancel) || m.aborted.Err() != nil
}

func (m *member) orphan() {
	m.mu.Lock()
	m.serving.Store(nil)
	m.mu.Unlock()
	m.protocol.cancelTasks()
}

// Discard ends a member that no new life will serve. The 500 of the request that crashed may still be unsent.
func (m *member) Discard(*core.Context) {
	m.leave()
	m.markDiscarded()
	rt := m.socket.registry.rt
	rt.Go(core.Lifecycle, func() {
		defer m.abort()
		grace, cancel := context.WithTimeout(m.aborted, m.socket.settings.Grace)
		defer cancel()
		rt.Go(core.Lifecycle, func() { m.protocol.endLingering(grace) })
		_ = m.busy.Wait(grace) // either way it is over
	})
}

// leave reports whether this is the first call.
func (m *member) leave() bool {
	m.socket.registry.mu.Lock()
	first := !m.draining.Swap(true)
	m.socket.removeMember(m)
	m.socket.registry.mu.Unlock()
	if first {
		m.socket.release()
	}
	return first
}

func (m *member) drain() {
	if !m.leave() {
		return
	}
	rt := m.socket.registry.rt
	rt.Go(core.Lifecycle, func() {
		defer m.abort()
		grace, cancel := context.WithTimeout(m.aborted, m.socket.settings.Grace)
		defer cancel()
		if m.busy.Wait(grace) != nil {
			rt.Go(core.Lifecycle, func() { m.protocol.endLingering(m.aborted) })
			_ = m.busy.Wait(m.aborted) // either way it is over
		}
	})
}

func (m *member) abort() {
	m.leave()
	m.markAborted()
	m.mu.Lock()
	m.serving.Store(nil) // a connection's stopped timer may lead here for minutes, and must not keep the verticle
	m.mu.Unlock()
	m.protocol.cancelTasks()
	for _, c := range m.connections() {
		_ = c.Close() // whoever uses it gets the error
	}
	m.protocol.close()
}

func (m *member) connections() []*trackedConn {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(m.conns.All())
}

func (m *member) track(conn net.Conn) *trackedConn {
	c := &trackedConn{Conn: conn, member: m}
	m.socket.open.Add(1)
	m.busy.Add(1)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.conns.Push(&c.link, c)
	return c
}
