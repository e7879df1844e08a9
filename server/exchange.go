package server

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/sse"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/internal/writebuf"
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
//
// While that goroutine is lent to a loop, to run the task, a stand-in serves the calls, since the task may block.
//
// The two share no map: the handler has a header of its own, and the writer is given snapshots of it.
type exchange struct {
	httpRequest *httpRequest
	server      *Server
	writer      http.ResponseWriter // only the connection's goroutine calls it
	committed   bool                // the status has gone to the writer; that goroutine owns this
	request     *http.Request
	body        writebuf.Buffer
	streak      writebuf.Streak
	wake        chan struct{} // there is a call, or an outcome

	mu       sync.Mutex
	calls    container.FIFO[func()]
	outcome  outcome
	header   http.Header    // the handler's, or nil until it is needed
	status   int            // zero until the handler chooses
	chosen   headerSnapshot // taken with the status, or else with the outcome, and never changed
	trailers []headerField  // taken with the outcome
	declared int64          // the Content-Length that was chosen with the status, or -1
	written  int64          // by the handler, counting what was refused for its length
	sending  bool           // the response has begun to go out
	draining bool           // a drain of the body is among the calls
	torn     bool           // a write was interrupted, so the body lacks some of it
	hijacked bool
	lent     bool // the connection's goroutine may be running the task
	standIn  bool // another is serving the calls, and has its fields until it signals wake
}

func newExchange(req *httpRequest, s *Server, w http.ResponseWriter, r *http.Request) *exchange {
	e := &exchange{httpRequest: req, server: s, writer: w, request: r, wake: req.protocol.newWake()}
	if s.outer != nil && len(w.Header()) > 0 {
		e.header = w.Header().Clone()
	}
	return e
}

// run reports false if the handler never began, so that the next life can have the request.
func (e *exchange) run() bool {
	defer e.httpRequest.protocol.wakes.Put(e.wake)
	if e.server.outer == nil {
		e.lent = true
		e.server.owner.EnqueueAndRun(e.task)
	} else { // middleware may hold a lock or its thread, or have a deadline to return at
		e.server.owner.Enqueue(e.task)
	}
	for {
		e.mu.Lock()
		e.lent = false
		ended := unfinished
		if !e.standIn {
			e.serveCalls()
			ended = e.outcome
		}
		e.mu.Unlock()
		if ended == overtaken {
			return false
		} else if ended != unfinished {
			e.finish(ended)
			return true
		}
		<-e.wake
		e.httpRequest.protocol.member.awaitTurn(e.httpRequest)
	}
}

// serveCalls unlocks mu, which the caller holds, during each.
func (e *exchange) serveCalls() {
	for e.calls.Len() > 0 {
		call := e.calls.Pop()
		e.mu.Unlock()
		call()
		e.mu.Lock()
	}
}

func (e *exchange) serveAsStandIn() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.serveCalls()
	e.standIn = false
	e.notify()
}

func (e *exchange) task() {
	owner := e.server.owner
	if e.httpRequest.protocol.member.hasEnded(e.server) {
		e.conclude(overtaken)
		return
	}
	e.httpRequest.begun.Store(true)
	r := e.taskRequest()
	parsed := r.MultipartForm
	if telemetry.TracerOf(owner.Runtime()) != nil {
		defer executor.JoinTrace(r.Context())()
	}
	core.Guard(func() { e.server.handler.ServeHTTP((*taskWriter)(e), r) }, func(cause error) {
		if pattern := telemetry.Pattern(r); pattern != "" {
			e.httpRequest.notePattern(pattern)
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
	switch {
	case how != returned:
	case e.torn:
		how = aborted
	case e.status != 0:
		e.trailers = e.chosen.trailersIn(e.header)
	case e.httpRequest.protocol.member.hasEnded(e.server) && sse.IsAskedFor(e.request):
		how = aborted // a browser reconnects after that, and not after a 503
	case e.httpRequest.protocol.member.hasEnded(e.server):
		e.choose(http.StatusServiceUnavailable) // it was interrupted, and silence would read as success
	case e.header != nil:
		e.chosen.take(e.header)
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
		maps.DeleteFunc(e.writer.Header(), func(name string, _ []string) bool { return name != "Connection" })
		failResponse(e.writer, http.StatusInternalServerError)
	case e.httpRequest.tooLarge.Load() && !e.committed:
		e.giveHeader()
		refuseBody(e.writer, e.httpRequest.protocol.member.socket.settings.MaxBodySize)
	case e.status == 0: // middleware may yet choose one
		e.giveHeader()
	default:
		e.commit()
		e.body.Drain(e.send)
		for _, f := range e.trailers { // and no other fields: middleware may have changed them and not yet sent them
			e.writer.Header()[f.name] = f.values
		}
	}
}

// choose fixes the status and the header. The caller holds mu.
func (e *exchange) choose(status int) {
	e.status, e.declared = status, -1
	if e.header == nil {
		return
	}
	e.chosen.take(e.header)
	if text := e.header["Content-Length"]; len(text) > 0 {
		if length, err := strconv.ParseInt(text[0], 10, 64); err == nil && length >= 0 {
			e.declared = length
		}
	}
}

func (e *exchange) hasStatus() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.status != 0
}

// commit gives the writer the status, which has been chosen, and the header.
func (e *exchange) commit() {
	if !e.committed {
		e.committed = true
		e.giveHeader()
		e.writer.WriteHeader(e.status)
	}
}

func (e *exchange) giveHeader() {
	if e.chosen.fields != nil {
		e.chosen.restore(e.writer.Header())
	}
	if e.httpRequest.protocol.member.draining.Load() && e.status != http.StatusSwitchingProtocols {
		e.writer.Header().Set("Connection", "close")
	}
}

func (e *exchange) send(batch []byte) (err error) {
	if e.server.outer != nil {
		_, err = e.writer.Write(batch) // it is paced where it leaves the middleware
	} else {
		_, err = e.httpRequest.write(e.writer, batch)
	}
	return err
}

// ask queues a call for the connection's goroutine. The caller holds mu.
func (e *exchange) ask(call func()) error {
	if e.outcome != unfinished {
		return errRequestOver
	}
	e.calls.Push(call)
	if e.lent && !e.standIn {
		e.standIn = true
		e.server.owner.Runtime().Go(ioRole, e.serveAsStandIn)
	}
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
