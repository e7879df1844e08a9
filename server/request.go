package server

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/lazyctx"
)

type direction int

const (
	reading direction = iota
	writing
)

var errRequestOver = errors.New("server: the request is over")

// httpRequest is one request, from before the middleware until after it. It is also that request's context.
type httpRequest struct {
	context.Context // net/http's
	scope           lazyctx.Scope
	protocol        *httpProtocol
	owner           atomic.Pointer[core.Context] // a request that a crash overtakes passes to the next life
	http2           bool

	begun          atomic.Bool // the handler's task has
	tooLarge       atomic.Bool
	readsAtOwnPace atomic.Bool // the handler has set a read deadline, if only to clear it
	responded      bool        // the middleware has begun a response; its goroutine owns this

	link      container.Link[*httpRequest] // guarded by the protocol handler's mutex, as is streaming
	streaming bool

	// Middleware may leave the handler running after the request is over, when the writer must not be touched.
	mu          sync.Mutex
	writer      http.ResponseWriter // net/http's own, or nil by then
	pattern     string              // that the handler matched, if it is a mux
	ownDeadline [2]bool             // by direction: the handler has set one, which stands
}

func (p *httpProtocol) begin(s *Server, w http.ResponseWriter, r *http.Request) (*httpRequest, *http.Request) {
	req := &httpRequest{Context: r.Context(), protocol: p, writer: w, http2: r.ProtoMajor == 2}
	req.owner.Store(s.owner)
	switch r = r.WithContext(req); {
	case r.Body == http.NoBody:
	case req.http2 && r.ContentLength == 0 && r.Header["Content-Length"] == nil:
		r.Body = http.NoBody // the stream has ended. One that only declares a length of zero may stay open
	default:
		r.Body = &pacedBody{ReadCloser: http.MaxBytesReader(w, r.Body, req.limits().MaxBodySize), httpRequest: req}
		if !req.http2 {
			req.pace(reading) // its server itself reads what the handler leaves
		}
	}
	p.member.busy.Add(1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests.Push(&req.link, req)
	return req, r
}

func (req *httpRequest) limits() *limits { return &req.protocol.member.socket.settings.limits }

// end is the last step of a request. It gives net/http's own copy the pattern that matched, for the span and metrics.
func (req *httpRequest) end(given *http.Request) {
	req.scope.Cancel()
	if req.http2 {
		req.pace(writing) // for the end of the response, which goes out after this
	}
	req.mu.Lock()
	req.writer, given.Pattern = nil, req.pattern
	req.mu.Unlock()
	p := req.protocol
	p.mu.Lock()
	p.requests.Remove(&req.link)
	p.mu.Unlock()
	p.member.busy.Done()
}

func (req *httpRequest) notePattern(pattern string) {
	req.mu.Lock()
	defer req.mu.Unlock()
	req.pattern = pattern
}

func (req *httpRequest) markStreaming() {
	req.protocol.mu.Lock()
	defer req.protocol.mu.Unlock()
	if !req.streaming && req.protocol.lingering {
		req.cutShort()
	}
	req.streaming = true
}

// cutShort cancels a stream, and allows one more grace for what it has buffered.
func (req *httpRequest) cutShort() {
	req.scope.Cancel()
	_ = req.setDeadline(writing, time.Now().Add(req.limits().Grace)) // it fails only if the request is over
}

func (req *httpRequest) setDeadline(d direction, t time.Time) error {
	req.mu.Lock()
	defer req.mu.Unlock()
	req.ownDeadline[d] = !t.IsZero()
	if d == reading {
		req.readsAtOwnPace.Store(true)
	}
	return req.applyDeadline(d, t)
}

func (req *httpRequest) applyDeadline(d direction, t time.Time) error {
	switch {
	case req.writer == nil:
		return errRequestOver
	case d == reading:
		return http.NewResponseController(req.writer).SetReadDeadline(t)
	}
	return http.NewResponseController(req.writer).SetWriteDeadline(t)
}

// pace bounds one read or write by the idle timeout. HTTP/2 ends a stream at its deadline even if nothing
// is waiting, so there the function returned lifts it again.
func (req *httpRequest) pace(d direction) (lift func()) {
	if !req.http2 && d == writing { // the writes of HTTP/1 are paced by the connection
		return func() {}
	}
	return req.paceUntil(d, time.Now().Add(req.limits().IdleTimeout))
}

func (req *httpRequest) paceUntil(d direction, deadline time.Time) (lift func()) {
	req.setUnlessOwn(d, deadline)
	if !req.http2 {
		return func() {}
	}
	return func() { req.setUnlessOwn(d, time.Time{}) }
}

func (req *httpRequest) setUnlessOwn(d direction, deadline time.Time) {
	req.mu.Lock()
	defer req.mu.Unlock()
	if !req.ownDeadline[d] {
		_ = req.applyDeadline(d, deadline) // if that fails, so does the read or write
	}
}

// write writes to net/http's writer, and fails if the client takes no more for the idle timeout.
func (req *httpRequest) write(w http.ResponseWriter, p []byte) (n int, err error) {
	if !req.http2 {
		return w.Write(p)
	}
	for {
		lift := req.pace(writing)
		wrote, err := w.Write(p[n:min(len(p), n+writeChunk)])
		lift()
		n += wrote
		if err != nil || n == len(p) {
			return n, err
		}
	}
}

// hop runs the handler as a task, and does its blocking work until it returns.
func (req *httpRequest) hop(w http.ResponseWriter, r *http.Request) {
	for {
		s := req.protocol.member.server(req)
		if s == nil {
			unavailable(w, r)
			return
		}
		req.owner.Store(s.owner)
		if newExchange(req, s, w, r).run() {
			return
		}
	}
}

func (req *httpRequest) isStreaming() bool {
	req.protocol.mu.Lock()
	defer req.protocol.mu.Unlock()
	return req.streaming
}
