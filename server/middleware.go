package server

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"slices"
	"time"
)

func (s *Server) wrap(middleware []func(http.Handler) http.Handler) error {
	if len(middleware) == 0 {
		return nil
	}
	s.outer = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		req, ok := r.Context().Value(requestKey{}).(*httpRequest)
		if !ok {
			panic("server: the middleware passed on a request whose context does not derive from the one it was given")
		}
		req.hop(w, r)
	})
	for _, wrap := range slices.Backward(middleware) {
		if s.outer = wrap(s.outer); s.outer == nil {
			return errors.New("the middleware returned a nil handler")
		}
	}
	return nil
}

// middlewareWriter is what middleware writes to. It tells the httpRequest what becomes of the response.
type middlewareWriter struct {
	http.ResponseWriter
	httpRequest *httpRequest
}

func (w *middlewareWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *middlewareWriter) WriteHeader(status int) {
	w.httpRequest.responded = w.httpRequest.responded || status >= http.StatusOK
	w.ResponseWriter.WriteHeader(status)
}

func (w *middlewareWriter) Write(p []byte) (int, error) {
	w.httpRequest.responded = true
	return w.httpRequest.write(w.ResponseWriter, p)
}

func (w *middlewareWriter) Flush() { _ = w.FlushError() } // http.Flusher has no way to say

func (w *middlewareWriter) FlushError() error {
	w.httpRequest.responded = true
	w.httpRequest.markStreaming()
	defer w.httpRequest.pace(writing)()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *middlewareWriter) SetReadDeadline(t time.Time) error {
	return w.httpRequest.setDeadline(reading, t)
}

func (w *middlewareWriter) SetWriteDeadline(t time.Time) error {
	return w.httpRequest.setDeadline(writing, t)
}

func (w *middlewareWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.httpRequest.responded = true
	w.httpRequest.markStreaming()
	return http.NewResponseController(w.ResponseWriter).Hijack()
}
