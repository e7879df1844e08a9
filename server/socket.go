package server

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/telemetry"
)

const (
	// A refused HTTP client gets its answer from a goroutine, and only so many of those run at once.
	maxRefusals = 64
	refusal     = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 21\r\n\r\ntoo many connections\n"
)

var acceptPauses = backoff.Policy{First: 5 * time.Millisecond, Longest: time.Second}

var (
	acceptRole = executor.NewRole("accept")
	ioRole     = executor.NewRole("connection")
)

func (s *socket) protocolName() string {
	if s.settings.protocol == protocolHTTP {
		return "http"
	}
	return "tcp"
}

func (s *socket) measure(accepted, refused int64) {
	if metrics := telemetry.MetricsOf(s.registry.rt); metrics != nil {
		metrics.Connections(s.listener.Addr().String(), s.protocolName(), accepted, refused)
	}
}

// socket is one listener and its members. It is open while anyone holds it: a member, one that stands by
// or is between lives, or a caller who is joining.
type socket struct {
	registry *registry
	at       endpoint
	settings settings // without any member's middleware
	open     atomic.Int64
	refusing atomic.Int32
	refused  atomic.Uint64

	closed   executor.Signal // ends a pause in accepting
	bound    executor.Latch
	listener net.Listener // written, as is bindErr, before bound opens
	bindErr  error

	// The registry's mutex guards these.
	link     container.Link[*socket]
	holders  int
	accepted uint64
	loops    rotation[*loopMembers]
	changed  sync.Cond // loops or holders
}

func (s *socket) release() {
	s.registry.mu.Lock()
	defer s.registry.mu.Unlock()
	s.holders--
	if s.holders == 0 {
		s.close()
	}
}

// close frees the address before the registry's mutex, which the caller holds, so a new listen finds it free.
func (s *socket) close() {
	if r := s.registry; r.all.Remove(&s.link) && r.shared[s.at] == s {
		delete(r.shared, s.at)
	}
	if s.listener != nil {
		_ = s.listener.Close() // it has no data to lose
	}
	s.closed.Fire()
	s.changed.Broadcast()
}

func (s *socket) run() {
	listen := net.Listen
	if kit := s.registry.rt.TestScheduler; kit != nil {
		listen = kit.Listen
	}
	listener, err := listen(s.at.network, s.at.address)
	s.registry.mu.Lock()
	s.listener, s.bindErr = listener, err
	if err != nil || s.holders == 0 {
		s.close()
	}
	s.registry.mu.Unlock()
	if err == nil {
		s.measure(0, 0) // so that a rate has a start
	}
	s.bound.Done()
	if err == nil {
		s.accept(listener)
	}
}

// accept returns when the listener is closed.
func (s *socket) accept(listener net.Listener) {
	failures := 0
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // such as being out of descriptors, which passes
			failures++
			if failures == 1 {
				s.registry.rt.Logger.Error("accepting failed, and will be tried again", "address", listener.Addr().String(), "error", err)
			}
			paused, cancel := context.WithTimeout(context.Background(), acceptPauses.Pause(failures))
			_ = s.closed.Wait(paused) // the next Accept says which it was
			cancel()
		case s.open.Load() >= int64(s.settings.MaxConnections):
			s.refuse(conn)
		default:
			failures = 0
			s.assign(conn)
		}
	}
}

// assign gives a connection to the next member. A member leaves under the same mutex, so it never drains
// without having counted a connection that it was given.
func (s *socket) assign(conn net.Conn) {
	s.registry.mu.Lock()
	for len(s.loops.items) == 0 && s.holders > 0 {
		s.changed.Wait()
	}
	if s.holders == 0 {
		s.registry.mu.Unlock()
		_ = conn.Close() // as if it had come a moment later
		return
	}
	m := s.nextMember()
	tracked := m.track(conn)
	s.accepted++
	s.registry.mu.Unlock()
	s.measure(1, 0)
	m.protocol.accept(tracked)
}

func (s *socket) refuse(conn net.Conn) {
	s.refused.Add(1)
	s.measure(0, 1)
	if s.settings.protocol != protocolHTTP || s.settings.tls != nil || s.refusing.Load() >= maxRefusals {
		_ = conn.Close() // that is the refusal
		return
	}
	s.refusing.Add(1)
	s.registry.rt.Go(ioRole, func() {
		defer s.refusing.Add(-1)
		if conn.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
			_, _ = conn.Read(make([]byte, 1)) // a client takes an answer that comes before its request for noise
		}
		_, _ = io.WriteString(conn, refusal) // it fits any socket's buffer, and a client that has gone needs none
		closeGently(conn)
	})
}

// lingerTime is how long a closing connection reads on. Closing with unread input sends a reset, which can
// make the peer drop what it was last sent.
const lingerTime = 250 * time.Millisecond

type halfCloser interface{ CloseWrite() error }

func closeGently(conn net.Conn) {
	if half, ok := conn.(halfCloser); ok && half.CloseWrite() == nil && conn.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, conn) // it ends in the peer's close or the deadline
	}
	_ = conn.Close() // all that could be sent has been
}
