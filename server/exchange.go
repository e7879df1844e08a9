package server

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/outbox"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// outcome is how a handler's task ended.
type outcome uint8

const (
	unfinished outcome = iota
	returned
	panicked
	aborted   // by http.ErrAbortHandler
	overtaken // its life ended before it began
)

// exchange joins a handler's task to the connection's goroutine. The task only buffers, and asks that
// goroutine for whatever may block. A small response makes one hop each way and no other.
type exchange struct {
	httpRequest *httpRequest
	server      *Server
	writer      http.ResponseWriter // only the connection's goroutine calls it, but for Header
	request     *http.Request
	header      http.Header
	body        outbox.Outbox
	wake        chan struct{} // there is a call, or an outcome

	mu        sync.Mutex
	calls     container.FIFO[func()]
	outcome   outcome
	status    int         // zero until the handler chooses
	trailers  http.Header // what Header returns after that
	flushing  bool        // a flush is among the calls
	committed bool        // the status has gone to the writer
	hijacked  bool
}

func newExchange(req *httpRequest, s *Server, w http.ResponseWriter, r *http.Request) *exchange {
	return &exchange{httpRequest: req, server: s, writer: w, request: r, header: w.Header(), wake: req.protocol.wakes.Get().(chan struct{})}
}

// run reports false if the handler never began, so that the next life can have the request.
func (e *exchange) run() bool {
	defer e.httpRequest.protocol.wakes.Put(e.wake)
	if e.server.outer == nil {
		e.server.owner.EnqueueAndRun(e.task)
	} else { // middleware may hold a lock or its thread, or have a deadline to return at
		e.server.owner.Enqueue(e.task)
	}
	for {
		<-e.wake
		e.mu.Lock()
		for e.calls.Len() > 0 {
			call := e.calls.Pop()
			e.mu.Unlock()
			call()
			e.mu.Lock()
		}
		ended := e.outcome
		e.mu.Unlock()
		if ended == overtaken {
			return false
		} else if ended != unfinished {
			e.finish(ended)
			return true
		}
	}
}

func (e *exchange) task() {
	owner := e.server.owner
	if owner.Reached(core.Cancel) {
		e.conclude(overtaken)
		return
	}
	e.httpRequest.begun.Store(true)
	r := e.request
	if r.ContentLength != 0 && r.Body != nil {
		r = r.WithContext(r.Context()) // a copy, since middleware may still be looking at its own
		r.Body = &taskBody{exchange: e, source: r.Body}
	}
	parsed := r.MultipartForm
	if telemetry.TracerOf(owner.Runtime()) != nil {
		defer executor.JoinTrace(r.Context())()
	}
	core.Guard(func() { e.server.handler.ServeHTTP((*taskWriter)(e), r) }, func(cause error) {
		if r.Pattern != "" {
			e.httpRequest.notePattern(r.Pattern)
		}
		if r.MultipartForm != parsed { // middleware's own form is removed when that returns
			removeUploads(owner.Runtime(), r)
		}
		switch {
		case cause == nil:
			e.conclude(returned)
		case errors.Is(cause, http.ErrAbortHandler):
			e.conclude(aborted)
		default:
			owner.Fail(cause, func() { e.conclude(panicked) })
		}
	})
}

func (e *exchange) conclude(how outcome) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if how == returned && e.status == 0 && e.server.owner.Reached(core.Cancel) {
		e.status = http.StatusServiceUnavailable // it was interrupted, and silence would read as success
	}
	e.outcome = how
	e.notify()
}

func (e *exchange) notify() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

// finish ends the response. Once there is an outcome, no task changes the exchange.
func (e *exchange) finish(how outcome) {
	defer e.body.Fail(errRequestOver)
	switch {
	case e.hijacked:
	case how == aborted || how == panicked && e.committed:
		panic(http.ErrAbortHandler) // the client must not take half a response for the whole
	case how == panicked:
		maps.DeleteFunc(e.header, func(name string, _ []string) bool { return name != "Connection" })
		failResponse(e.writer, http.StatusInternalServerError)
	case e.httpRequest.tooLarge.Load() && !e.committed:
		refuseBody(e.writer, e.httpRequest.protocol.member.socket.settings.MaxBodySize)
	default:
		if e.status != 0 {
			e.commit()
		}
		e.body.Drain(e.send)
		e.copyTrailers()
	}
}

// copyTrailers leaves the other fields alone, because middleware may have changed them and not yet sent them.
func (e *exchange) copyTrailers() {
	for name, values := range e.trailers {
		if strings.HasPrefix(name, http.TrailerPrefix) {
			e.header[name] = values
		}
	}
	for _, declared := range e.trailers["Trailer"] {
		for name := range strings.SplitSeq(declared, ",") {
			name = http.CanonicalHeaderKey(strings.TrimSpace(name))
			if values, ok := e.trailers[name]; ok {
				e.header[name] = values
			}
		}
	}
}

// commit gives the status to the writer, which reads the header. The task that asked for it is waiting.
func (e *exchange) commit() {
	e.mu.Lock()
	status, first := e.status, !e.committed
	e.committed = true
	e.mu.Unlock()
	if !first {
		return
	}
	if e.httpRequest.protocol.member.draining.Load() && status >= http.StatusOK {
		e.header.Set("Connection", "close")
	}
	e.writer.WriteHeader(status)
}

func (e *exchange) send(batch []byte) error {
	for part := range slices.Chunk(batch, writeChunk) {
		lift := e.httpRequest.pace(writing)
		_, err := e.writer.Write(part)
		if lift(); err != nil {
			return err
		}
	}
	return nil
}

// ask queues a call for the connection's goroutine. The caller holds mu.
func (e *exchange) ask(call func()) error {
	if e.outcome != unfinished {
		return errRequestOver
	}
	e.calls.Push(call)
	e.notify()
	return nil
}

// call has the connection's goroutine run a call, and waits. If it fails, the call may yet run.
func (e *exchange) call(call func()) error {
	var done executor.Signal
	e.mu.Lock()
	err := e.ask(func() {
		defer done.Fire()
		call()
	})
	e.mu.Unlock()
	if err != nil {
		return err
	}
	return done.Wait(context.Background())
}

const readChunk = 32 << 10

// taskBody is a request's body for its handler. It reads into a buffer of its own, because a read that the
// task has given up on may still be under way.
type taskBody struct {
	exchange *exchange
	source   io.Reader
	buffer   []byte
	unread   []byte
	err      error
}

func (b *taskBody) Read(p []byte) (int, error) {
	if len(b.unread) == 0 && b.err == nil && len(p) > 0 {
		if length := b.exchange.request.ContentLength; b.buffer == nil && length > 0 {
			b.buffer = make([]byte, min(length, readChunk))
		} else if b.buffer == nil {
			b.buffer = make([]byte, readChunk)
		}
		var n int
		var err error
		if b.err = b.exchange.call(func() { n, err = b.source.Read(b.buffer) }); b.err == nil {
			b.unread, b.err = b.buffer[:n], err
		}
	}
	n := copy(p, b.unread)
	if b.unread = b.unread[n:]; len(b.unread) > 0 {
		return n, nil
	}
	return n, b.err
}

// Close leaves the real body to net/http, because closing it reads the rest.
func (b *taskBody) Close() error {
	b.unread, b.err = nil, http.ErrBodyReadAfterClose
	return nil
}
