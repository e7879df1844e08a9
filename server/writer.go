package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"
	"unsafe"

	"github.com/vertigo/vertigo/internal/writebuf"
)

// taskWriter is the exchange as its handler's http.ResponseWriter.
type taskWriter exchange

// http2Buffer is how much net/http's HTTP/2 server buffers before it sends the header. Only from then on does it
// hold writes to the Content-Length.
const http2Buffer = 4 << 10

// errHTTP2Length stands for an error that net/http does not export.
var errHTTP2Length = errors.New("http2: handler wrote more than declared Content-Length")

// Header is always the same map. Once the status is chosen, changes count only as trailers.
func (w *taskWriter) Header() http.Header {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.header == nil {
		w.header = http.Header{}
	}
	return w.header
}

func (w *taskWriter) WriteHeader(status int) {
	if interim := w.chooseOrInform(status); interim != nil {
		_ = (*exchange)(w).call(func() { // the next write reports any error
			interim.restore(w.writer.Header())
			w.writer.WriteHeader(status)
		})
	}
}

// chooseOrInform returns the header to send if the status is an informational one.
func (w *taskWriter) chooseOrInform(status int) (interim *headerSnapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.status != 0 || w.hijacked || w.outcome != unfinished:
	case status < 100 || status > 999:
		panic(fmt.Sprintf("server: %d is not an HTTP status", status))
	case status >= http.StatusOK || status == http.StatusSwitchingProtocols && !w.httpRequest.http2:
		(*exchange)(w).choose(status)
	default:
		interim = new(headerSnapshot)
		interim.take(w.header)
	}
	return interim
}

// beginBody chooses the status if the handler has not. The caller holds mu.
func (w *taskWriter) beginBody() error {
	switch {
	case w.outcome != unfinished:
		return errRequestOver
	case w.hijacked:
		return http.ErrHijacked
	case w.status == 0:
		(*exchange)(w).choose(http.StatusOK)
	}
	return nil
}

// countWrite refuses what net/http would, since the handler may have returned by the time that it sees the bytes.
// The caller holds mu.
func (w *taskWriter) countWrite(n int) error {
	http2 := w.httpRequest.http2
	if n == 0 && !http2 {
		return nil
	}
	if w.status < http.StatusOK || w.status == http.StatusNoContent || w.status == http.StatusNotModified {
		return http.ErrBodyNotAllowed
	}
	headerSent := w.sending || w.written > http2Buffer
	w.written += int64(n)
	switch {
	case w.declared < 0 || w.written <= w.declared:
	case !http2:
		return http.ErrContentLength
	case headerSent && w.declared > 0:
		return errHTTP2Length
	}
	return nil
}

func (w *taskWriter) offer(p []byte, limit int) (*writebuf.Write, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.beginBody(); err != nil {
		return nil, err
	}
	if err := w.countWrite(len(p)); err != nil {
		return nil, err
	}
	queued, err := w.body.Offer(p, limit)
	if size, _ := w.body.Size(); err == nil && (queued != nil || size > writeChunk) {
		w.startSending(nil)
	}
	return queued, err
}

func (w *taskWriter) Write(p []byte) (int, error) {
	limit := w.httpRequest.limits().WriteBuffer
	queued, err := w.offer(p, limit)
	if err != nil {
		return 0, err
	}
	if queued == nil {
		w.streak.Count(len(p), limit)
		return len(p), nil
	}
	n, err := queued.Wait(context.Background())
	if _, ended := w.body.Size(); err != nil && ended == nil { // else net/http knows that the response has failed
		w.mu.Lock()
		defer w.mu.Unlock()
		w.torn = true
	}
	return n, err
}

// WriteString spares io.WriteString a copy of s, which it would hold for as long as the write waits.
func (w *taskWriter) WriteString(s string) (int, error) {
	return w.Write(unsafe.Slice(unsafe.StringData(s), len(s))) // Write only copies from its argument
}

// startSending has the connection's goroutine send the header and the body so far. It calls first, if there is
// one, between the two. The caller holds mu, and has seen that there is no outcome.
func (w *taskWriter) startSending(first func()) {
	if w.draining {
		return
	}
	e := (*exchange)(w)
	w.sending, w.draining = true, true
	_ = e.ask(func() { // it fails only after the outcome
		e.commit()
		if first != nil {
			first()
		}
		w.mu.Lock()
		w.draining = false
		w.mu.Unlock()
		w.body.Drain(e.send)
		w.body.Fail(w.flush())
	})
}

// flush flushes the writer if the handler has ever asked for that.
func (w *taskWriter) flush() error {
	if !w.httpRequest.isStreaming() {
		return nil
	}
	defer w.httpRequest.pace(writing)()
	if err := http.NewResponseController(w.writer).Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

func (w *taskWriter) Flush() { _ = w.FlushError() } // http.Flusher has no way to say

// FlushError does not wait for the client, so it returns the error of an earlier write, if any.
func (w *taskWriter) FlushError() error {
	w.httpRequest.markStreaming()
	w.streak.Count(0, w.httpRequest.limits().WriteBuffer)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.beginBody(); err != nil {
		return err
	}
	if _, err := w.body.Size(); err != nil {
		return err
	}
	if w.sending {
		w.startSending(nil)
		return nil
	}
	head := w.body.Take() // the content type is sniffed from what precedes the first flush, and nothing after
	w.startSending(func() {
		if len(head) > 0 {
			w.body.Fail((*exchange)(w).send(head))
		}
		w.body.Fail(w.flush())
	})
	return nil
}

func (w *taskWriter) SetReadDeadline(t time.Time) error {
	return w.httpRequest.setDeadline(reading, t)
}

func (w *taskWriter) SetWriteDeadline(t time.Time) error {
	return w.httpRequest.setDeadline(writing, t)
}

func (w *taskWriter) EnableFullDuplex() error {
	var err error
	if cause := (*exchange)(w).call(func() { err = http.NewResponseController(w.writer).EnableFullDuplex() }); cause != nil {
		return cause
	}
	return err
}
