package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/sse"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// httpProtocol gives a member's connections to an http.Server of its own, to which it is the listener.
type httpProtocol struct {
	member *member
	tls    *tls.Config
	server *http.Server
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
	wakes  sync.Pool // channels for exchanges; a stale signal in one costs only a look

	mu        sync.Mutex
	requests  container.List[*httpRequest]
	lingering bool // the grace is over, so a stream is ended as soon as it is seen to be one
}

func newHTTPProtocol(m *member, config *tls.Config) *httpProtocol {
	rt, set := m.socket.registry.rt, &m.socket.settings
	p := &httpProtocol{member: m, tls: config.Clone(), conns: make(chan net.Conn), closed: make(chan struct{})}
	p.wakes.New = func() any { return make(chan struct{}, 1) }
	if p.tls != nil && p.tls.NextProtos == nil {
		p.tls.NextProtos = []string{"h2", "http/1.1"}
	}
	p.server = &http.Server{
		Handler:           shareTrailers(telemetry.HTTP(rt, p)),
		ReadHeaderTimeout: set.HeaderTimeout,
		IdleTimeout:       set.IdleTimeout,
		ErrorLog:          slog.NewLogLogger(rt.Logger.Handler(), slog.LevelWarn),
		ConnState:         p.noteState,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, trackedOf(conn))
		},
		Protocols: new(http.Protocols),
	}
	p.server.Protocols.SetHTTP1(true)
	p.server.Protocols.SetHTTP2(true)
	p.server.Protocols.SetUnencryptedHTTP2(true)
	rt.Go(acceptRole, func() {
		_ = p.server.Serve(p)                 // it ends when p is closed, and in no other way
		_ = m.busy.Wait(context.Background()) // the runtime waits for this goroutine, and so for net/http's
	})
	return p
}

// connKey finds a request's trackedConn in its context.
type connKey struct{}

// shareTrailers gives a chunked request a map for trailers that it has not declared. net/http would make one only
// for its own request, where the handler's copy could not see it.
func shareTrailers(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength < 0 && r.Trailer == nil && r.ProtoMajor == 1 {
			r.Trailer = http.Header{}
		}
		next.ServeHTTP(w, r)
	})
}

// noteState counts a connection's goroutine until its last step, or until a request that is counted takes it over.
func (p *httpProtocol) noteState(conn net.Conn, state http.ConnState) {
	c := trackedOf(conn)
	c.http.state.Store(int32(state))
	switch state {
	case http.StateNew:
		p.member.busy.Add(1)
	case http.StateHijacked:
		_ = pacedConn{c}.SetDeadline(time.Time{}) // if that fails, so does its new owner's first call
		p.endIfLate(c)
		p.member.busy.Done()
	case http.StateClosed:
		p.member.busy.Done()
	default:
	}
}

// endIfLate gives a connection that is hijacked after the grace one more, because endLingering has passed it by.
func (p *httpProtocol) endIfLate(c *trackedConn) {
	p.mu.Lock()
	late := p.lingering
	p.mu.Unlock()
	if !late {
		return
	}
	p.member.socket.registry.rt.Go(core.Lifecycle, func() {
		grace, cancel := context.WithTimeout(p.member.aborted, p.member.socket.settings.Grace)
		defer cancel()
		<-grace.Done()
		c.endWithinGrace()
	})
}

func (p *httpProtocol) accept(c *trackedConn) {
	var conn net.Conn = pacedConn{c}
	if p.tls != nil {
		conn = tls.Server(conn, p.tls)
	}
	select {
	case p.conns <- conn:
	case <-p.closed:
		_ = c.Close() // the member was aborted
	}
}

func (p *httpProtocol) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *httpProtocol) Addr() net.Addr { return p.member.socket.listener.Addr() }

func (p *httpProtocol) Close() error {
	p.close()
	return nil
}

func (p *httpProtocol) close() { p.once.Do(func() { close(p.closed) }) }

func (p *httpProtocol) endLingering(ctx context.Context) {
	p.mu.Lock()
	p.lingering = true
	for req := range p.requests.All() {
		if req.streaming {
			req.cutShort()
		}
	}
	p.mu.Unlock()
	p.closeConnections(http.StateNew, http.StateHijacked)
	_ = p.server.Shutdown(ctx) // it closes connections as they fall idle; the member knows when all are gone
}

func (p *httpProtocol) cancelTasks() {
	p.mu.Lock()
	for req := range p.requests.All() {
		if req.begun.Load() {
			req.scope.Cancel()
		}
	}
	p.mu.Unlock()
	p.closeConnections(http.StateHijacked)
}

func (p *httpProtocol) closeConnections(states ...http.ConnState) {
	for _, c := range p.member.connections() {
		if slices.Contains(states, http.ConnState(c.http.state.Load())) {
			c.endWithinGrace()
		}
	}
}

// ServeHTTP runs on the connection's goroutine.
func (p *httpProtocol) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m := p.member
	if limit := m.socket.settings.MaxBodySize; r.ContentLength > limit {
		w.Header().Set("Connection", "close")
		refuseBody(w, limit)
		return
	}
	s := m.server(r.Context())
	if s == nil {
		unavailable(w, r)
		return
	}
	if m.draining.Load() {
		w.Header().Set("Connection", "close") // so that the client's next request goes to another member
	}
	given := r
	req, r := p.begin(s, w, r)
	defer req.end(given)
	if s.outer == nil {
		req.hop(w, r)
		return
	}
	core.Enter(s.owner) // so that an Undeploy or a Close from here does not wait for this very request
	defer core.Leave()
	core.Guard(func() { s.outer.ServeHTTP(&middlewareWriter{w, req}, r) }, func(panicked error) {
		removeUploads(s.owner.Runtime(), r)
		if panicked == nil {
			return
		}
		if !errors.Is(panicked, http.ErrAbortHandler) {
			s.owner.FailLater(panicked)
		}
		if errors.Is(panicked, http.ErrAbortHandler) || req.responded {
			panic(http.ErrAbortHandler)
		}
		failResponse(w, http.StatusInternalServerError)
	})
}

// removeUploads does for a copy of the request what net/http does only for its own.
func removeUploads(rt *core.Runtime, r *http.Request) {
	if r.MultipartForm == nil {
		return
	}
	form := r.MultipartForm
	rt.Go(ioRole, func() { _ = form.RemoveAll() }) // they are temporary files in any case
}

func refuseBody(w http.ResponseWriter, limit int64) {
	http.Error(w, fmt.Sprintf("the body is larger than the limit of %d bytes", limit), http.StatusRequestEntityTooLarge)
}

func unavailable(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close")
	if sse.IsAskedFor(r) {
		sse.PutOff(w)
		return
	}
	failResponse(w, http.StatusServiceUnavailable)
}

func failResponse(w http.ResponseWriter, status int) { http.Error(w, http.StatusText(status), status) }
