package server

import (
	"io"
	"net/http"

	"github.com/vertigo/vertigo/internal/executor"
)

const readChunk = 32 << 10

// taskRequest returns the request as the handler sees it: with nothing in it that would block the loop.
func (e *exchange) taskRequest() *http.Request {
	r := e.request
	hasBody := r.Body != nil && r.Body != http.NoBody
	if !hasBody && r.GetBody == nil {
		return r
	}
	r = r.WithContext(r.Context()) // a copy, since middleware may still be looking at its own
	if hasBody {
		r.Body = &taskBody{exchange: e, source: r.Body}
	}
	if r.GetBody != nil { // only middleware sets it
		r.GetBody = e.getBody
	}
	return r
}

func (e *exchange) getBody() (io.ReadCloser, error) {
	var source io.ReadCloser
	var err error
	if cause := e.call(func() { source, err = e.request.GetBody() }); cause != nil {
		return nil, cause
	} else if err != nil {
		return nil, err
	}
	return &taskBody{exchange: e, source: source, closesSource: true}, nil
}

// taskBody is a request's body for its handler. It reads into a buffer of its own, because a read that the
// task has given up on may still be under way.
type taskBody struct {
	exchange     *exchange
	source       io.ReadCloser
	closesSource bool // the request's own body is left to net/http, because closing it reads the rest
	buffer       []byte
	unread       []byte
	err          error
}

func (b *taskBody) Read(p []byte) (int, error) {
	if len(b.unread) == 0 && b.err == nil && len(p) > 0 {
		b.fill()
	} else {
		executor.ConsumeBudget()
	}
	n := copy(p, b.unread)
	if b.unread = b.unread[n:]; len(b.unread) > 0 {
		return n, nil
	}
	return n, b.err
}

func (b *taskBody) fill() {
	e := b.exchange
	if length := e.request.ContentLength; b.buffer == nil && length > 0 {
		b.buffer = make([]byte, min(length, readChunk))
	} else if b.buffer == nil {
		b.buffer = make([]byte, readChunk)
	}
	commitFirst := e.hasStatus() && e.request.Header["Expect"] != nil // so that no 100 Continue follows a refusal
	var n int
	var err error
	if b.err = e.call(func() {
		if commitFirst {
			e.commit()
		}
		n, err = b.source.Read(b.buffer)
	}); b.err == nil {
		b.unread, b.err = b.buffer[:n], err
	}
}

func (b *taskBody) Close() error {
	b.unread, b.err = nil, http.ErrBodyReadAfterClose
	if !b.closesSource {
		return nil
	}
	b.closesSource = false
	var err error
	if cause := b.exchange.call(func() { err = b.source.Close() }); cause != nil {
		return cause
	}
	return err
}
