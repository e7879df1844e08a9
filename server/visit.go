package server

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/core"
)

type direction int

const (
	reading direction = iota
	writing
)

var errRequestOver = errors.New("server: the request is over")

// visit is one request, from before the middleware until after it. It is also that request's context.
type visit struct {
	context.Context // net/http's
	scope           atomic.Pointer[visitScope]
	cancelled       atomic.Bool
	front           *httpFront
	owner           atomic.Pointer[core.Context] // a request that a crash overtakes passes to the next life
	http2           bool

	begun     atomic.Bool // the handler's task has
	tooLarge  atomic.Bool
	responded bool // the middleware has begun a response; its goroutine owns this

	link      core.Link[*visit] // guarded by the front's mutex, as is streaming
	streaming bool

	// Middleware may leave the handler running after the request is over, when the writer must not be touched.
	mu          sync.Mutex
	writer      http.ResponseWriter // net/http's own, or nil by then
	pattern     string              // that the handler matched, if it is a mux
	ownDeadline [2]bool             // by direction: the handler has set one, which stands
}

func (f *httpFront) begin(s *Server, w http.ResponseWriter, r *http.Request) (*visit, *http.Request) {
	v := &visit{Context: r.Context(), front: f, writer: w, http2: r.ProtoMajor == 2}
	v.owner.Store(s.owner)
	if r = r.WithContext(v); r.ContentLength != 0 {
		r.Body = &pacedBody{ReadCloser: http.MaxBytesReader(w, r.Body, f.member.socket.settings.MaxBodySize), visit: v}
		v.pace(reading)() // for HTTP/1, whose server itself reads what the handler leaves
	}
	f.member.busy.Add(1)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.requests.Push(&v.link, v)
	return v, r
}

// end tells the request that the server was given which pattern it matched, for its span and metrics.
func (v *visit) end(given *http.Request) {
	v.cancel()
	if v.http2 {
		v.pace(writing) // for the end of the response, which goes out after this
	}
	v.mu.Lock()
	v.writer, given.Pattern = nil, v.pattern
	v.mu.Unlock()
	f := v.front
	f.mu.Lock()
	f.requests.Remove(&v.link)
	f.mu.Unlock()
	f.member.busy.Done()
}

func (v *visit) notePattern(pattern string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.pattern = pattern
}

func (v *visit) markStreaming() {
	v.front.mu.Lock()
	defer v.front.mu.Unlock()
	if !v.streaming && v.front.lingering {
		v.cutShort()
	}
	v.streaming = true
}

// cutShort cancels a stream, and gives its last words one more grace to go out.
func (v *visit) cutShort() {
	v.cancel()
	_ = v.setDeadline(writing, time.Now().Add(v.front.member.socket.settings.Grace)) // it fails only if the request is over
}

func (v *visit) setDeadline(d direction, t time.Time) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.ownDeadline[d] = !t.IsZero()
	return v.applyDeadline(d, t)
}

func (v *visit) applyDeadline(d direction, t time.Time) error {
	switch {
	case v.writer == nil:
		return errRequestOver
	case d == reading:
		return http.NewResponseController(v.writer).SetReadDeadline(t)
	}
	return http.NewResponseController(v.writer).SetWriteDeadline(t)
}

// pace bounds one read or write by the idle timeout. HTTP/2 ends a stream at its deadline even if nothing
// is waiting, so there the function returned lifts it again.
func (v *visit) pace(d direction) (lift func()) {
	set := func(t time.Time) {
		v.mu.Lock()
		defer v.mu.Unlock()
		if !v.ownDeadline[d] {
			_ = v.applyDeadline(d, t) // if that fails, so does the read or write
		}
	}
	if v.http2 || d == reading { // the writes of HTTP/1 are paced by the connection
		set(time.Now().Add(v.front.member.socket.settings.IdleTimeout))
	}
	if !v.http2 {
		return func() {}
	}
	return func() { set(time.Time{}) }
}

// hop runs the handler as a task, and does its blocking work until it returns.
func (v *visit) hop(w http.ResponseWriter, r *http.Request) {
	for {
		s := v.front.member.server(v)
		if s == nil {
			unavailable(w)
			return
		}
		v.owner.Store(s.owner)
		if newExchange(v, s, w, r).run() {
			return
		}
	}
}

func (v *visit) isStreaming() bool {
	v.front.mu.Lock()
	defer v.front.mu.Unlock()
	return v.streaming
}
