package server

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/telemetry"
)

const (
	firstAcceptPause = 5 * time.Millisecond
	maxAcceptPause   = time.Second

	// A refused HTTP client gets its answer from a goroutine, and only so many of those run at once.
	maxRefusals = 64
	refusal     = "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 21\r\n\r\ntoo many connections\n"
)

var (
	acceptRole = executor.NewRole("accept")
	ioRole     = executor.NewRole("connection")
)

// registry is a runtime's sockets and diallers. Its mutex also guards the membership of each socket.
type registry struct {
	rt *core.Runtime

	mu       sync.Mutex
	shared   map[endpoint]*socket
	all      container.List[*socket]
	diallers map[*core.Context]*dialler
}

var registryService = core.NewService(func(rt *core.Runtime) *registry {
	r := &registry{rt: rt, shared: map[endpoint]*socket{}, diallers: map[*core.Context]*dialler{}}
	rt.Collectors.Add(r.collect)
	return r
})

func (r *registry) collect(into *core.Collection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.all.All() {
		if s.listener == nil { // it is being bound
			continue
		}
		into.Servers = append(into.Servers, stats.Server{
			Protocol: s.protocolName(), Address: s.listener.Addr().String(), Members: s.holders,
			Connections: int(s.open.Load()), Accepted: s.accepted, Refused: s.refused.Load(),
		})
	}
}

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

type loopMembers struct {
	lane    *executor.Lane
	members rotation[*member]
}

type rotation[T comparable] struct {
	items []T
	turn  int
}

func (r *rotation[T]) next() T {
	r.turn %= len(r.items)
	r.turn++
	return r.items[r.turn-1]
}

func (r *rotation[T]) remove(item T) {
	if at := slices.Index(r.items, item); at >= 0 {
		r.items = slices.Delete(r.items, at, at+1)
		if at < r.turn {
			r.turn--
		}
	}
}

// hold returns the socket for an endpoint, binding it if the caller is the first.
func (r *registry) hold(owner *core.Context, at endpoint, set settings) (*socket, error) {
	r.mu.Lock()
	s := r.shared[at]
	if s == nil {
		s = &socket{registry: r, at: at, settings: set}
		s.settings.middleware, s.changed.L = nil, &r.mu
		s.bound.Add(1)
		r.all.Push(&s.link, s)
		if !at.private {
			r.shared[at] = s
		}
		r.rt.Go(acceptRole, s.run) // binding may look a name up, so not even that is done on a loop
	} else if err := s.settings.admits(set); err != nil {
		r.mu.Unlock()
		return nil, err
	}
	s.holders++
	r.mu.Unlock()

	err := s.bound.Wait(owner.Public())
	if err == nil {
		err = s.bindErr
	}
	if err != nil {
		s.release()
		return nil, err
	}
	return s, nil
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

	for pause := time.Duration(0); err == nil; {
		switch conn, err := listener.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // such as being out of descriptors, which passes
			if pause == 0 {
				s.registry.rt.Logger.Error("accepting failed, and will be tried again", "address", listener.Addr().String(), "error", err)
			}
			pause = min(max(2*pause, firstAcceptPause), maxAcceptPause)
			paused, cancel := context.WithTimeout(context.Background(), pause)
			_ = s.closed.Wait(paused) // the next Accept says which it was
			cancel()
		case s.open.Load() >= int64(s.settings.MaxConnections):
			s.refuse(conn)
		default:
			pause = 0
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

// nextMember passes over those that are between lives, if there is another. The caller holds the registry's mutex.
func (s *socket) nextMember() *member {
	for range s.loops.items {
		members := &s.loops.next().members
		for range members.items {
			if m := members.next(); m.serving.Load() != nil {
				return m
			}
		}
	}
	return s.loops.next().members.next()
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

// The caller of the two methods below holds the registry's mutex.

func (s *socket) addMember(m *member) {
	at := slices.IndexFunc(s.loops.items, func(l *loopMembers) bool { return l.lane == m.lane })
	if at < 0 {
		at, s.loops.items = len(s.loops.items), append(s.loops.items, &loopMembers{lane: m.lane})
	}
	m.loop = s.loops.items[at]
	m.loop.members.items = append(m.loop.members.items, m)
	s.changed.Broadcast()
}

func (s *socket) removeMember(m *member) {
	if m.loop == nil {
		return
	}
	m.loop.members.remove(m)
	if len(m.loop.members.items) == 0 {
		s.loops.remove(m.loop)
	}
	m.loop = nil
}
