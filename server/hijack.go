package server

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
)

// Hijack returns a Conn, so that a handler that goes on to use it suspends only its task.
// The server closes it after the grace.
func (w *taskWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	var (
		e        = (*exchange)(w)
		conn     net.Conn
		buffered *bufio.ReadWriter
		err      error
	)
	chosen := e.hasStatus()
	cause := e.call(func() {
		if chosen {
			e.commit()
			w.body.Drain(e.send)
		}
		conn, buffered, err = e.hijack()
	})
	if cause != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		_ = e.ask(func() { // if the request is over, so is the call above, or it was never made
			if conn != nil {
				_ = conn.Close() // nobody is left to use it
			}
		})
		return nil, nil, cause
	}
	if err != nil {
		return nil, nil, err
	}
	return conn, buffered, nil
}

// hijack runs on the connection's goroutine.
func (e *exchange) hijack() (net.Conn, *bufio.ReadWriter, error) {
	e.httpRequest.markStreaming()
	stream, buffered, err := http.NewResponseController(e.writer).Hijack()
	if err != nil {
		return nil, nil, err
	}
	e.mu.Lock()
	e.hijacked = true
	e.mu.Unlock()

	m, tracked := e.httpRequest.protocol.member, e.httpRequest.Context.Value(connKey{}).(*trackedConn)
	if tracked.isHeld() {
		return stream, buffered, nil
	}
	conn := (&Conn{rt: m.socket.registry.rt, raw: tracked, stream: stream, limits: m.socket.settings.limits, hijacked: true}).start()
	tracked.forTasks.Store(conn)
	if m.aborted.Err() != nil { // the abort may have missed it
		conn.fail(net.ErrClosed)
	}

	// Libraries look for the client's early bytes in the reader's buffer, so they are put in the new one's.
	early, _ := buffered.Peek(buffered.Reader.Buffered()) // those bytes are there, so it cannot fail
	reader := bufio.NewReaderSize(io.MultiReader(bytes.NewReader(early), conn), buffered.Reader.Size())
	_, _ = reader.Peek(len(early)) // nor can this
	return conn, bufio.NewReadWriter(reader, bufio.NewWriter(conn)), nil
}
