package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// taskWriter is the exchange as its handler's http.ResponseWriter.
type taskWriter exchange

// Header returns a copy once the status is chosen, so that later changes count only as trailers.
func (w *taskWriter) Header() http.Header {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.outcome != unfinished:
		return http.Header{}
	case w.status == 0:
		return w.header
	case w.trailers == nil:
		w.trailers = w.header.Clone()
	}
	return w.trailers
}

func (w *taskWriter) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("server: %d is not an HTTP status", status))
	}
	informs := status < http.StatusOK && status != http.StatusSwitchingProtocols
	w.mu.Lock()
	open := w.status == 0 && w.outcome == unfinished
	if open && !informs {
		w.status = status
	}
	w.mu.Unlock()
	if open && informs {
		_ = (*exchange)(w).call(func() { w.writer.WriteHeader(status) }) // the next write reports any error
	}
}

// buffer adds to the body and returns how much is unsent.
func (w *taskWriter) buffer(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.outcome != unfinished:
		return 0, errRequestOver
	case w.hijacked:
		return 0, http.ErrHijacked
	case w.status == 0:
		w.status = http.StatusOK
	case len(p) > 0 && (w.status == http.StatusNoContent || w.status == http.StatusNotModified):
		return 0, http.ErrBodyNotAllowed
	}
	return w.body.Add(p)
}

func (w *taskWriter) Write(p []byte) (int, error) {
	size, err := w.buffer(p)
	if err != nil {
		return 0, err
	}
	limit := w.httpRequest.protocol.member.socket.settings.WriteBuffer
	if size > min(limit, writeChunk) {
		err = w.startSending()
	}
	if size > limit && err == nil {
		err = w.body.Wait(context.Background(), limit)
	}
	return len(p), err
}

// startSending has the connection's goroutine send and flush what is buffered. Only the first call waits,
// and that not for the network: the header must stay as it is while the writer reads it.
func (w *taskWriter) startSending() error {
	e := (*exchange)(w)
	w.mu.Lock()
	committed := w.committed
	w.mu.Unlock()
	if !committed {
		w.Header() // takes the copy now: from here on, middleware may change the header as the body passes
		if err := e.call(e.commit); err != nil {
			return err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flushing {
		return nil
	}
	w.flushing = true
	return e.ask(func() {
		w.mu.Lock()
		w.flushing = false
		w.mu.Unlock()
		w.body.Drain(e.send)
		if w.httpRequest.isStreaming() {
			defer w.httpRequest.pace(writing)()
			if err := http.NewResponseController(w.writer).Flush(); !errors.Is(err, http.ErrNotSupported) {
				w.body.Fail(err)
			}
		}
	})
}

func (w *taskWriter) Flush() { _ = w.FlushError() } // http.Flusher has no way to say

// FlushError does not wait for the client, so it returns the error of an earlier write, if any.
func (w *taskWriter) FlushError() error {
	if _, err := w.buffer(nil); err != nil {
		return err
	}
	w.httpRequest.markStreaming()
	return w.startSending()
}

func (w *taskWriter) SetReadDeadline(t time.Time) error { return w.httpRequest.setDeadline(reading, t) }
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

// Hijack returns a plain connection, whose calls block. The server closes it after the grace.
func (w *taskWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	var (
		e        = (*exchange)(w)
		conn     net.Conn
		buffered *bufio.ReadWriter
		err      error
	)
	w.mu.Lock()
	chosen := w.status != 0
	w.mu.Unlock()
	w.httpRequest.markStreaming()
	if cause := e.call(func() {
		if chosen {
			e.commit()
			w.body.Drain(e.send)
		}
		conn, buffered, err = http.NewResponseController(w.writer).Hijack()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.hijacked = w.hijacked || err == nil
	}); cause != nil {
		return nil, nil, cause
	}
	return conn, buffered, err
}
