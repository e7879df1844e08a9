package endpoint

import (
	"net/http"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/stopping"
)

// writeTimeout is how long a stream's client may take nothing.
const writeTimeout = time.Minute

// pacedWriter bounds each write of a stream, in place of a WriteTimeout, which would bound the whole.
// A writer that has no deadlines is left to its own.
type pacedWriter struct {
	http.ResponseWriter
	isPaced bool // by its server already

	mu    sync.Mutex
	ended bool // the last deadline has been set, and the handler may have returned
}

func newPacedWriter(x *exchange) *pacedWriter {
	return &pacedWriter{ResponseWriter: x.w, isPaced: isOurs(x.r)}
}

// isOurs reports whether a request came through server.ListenHTTP.
func isOurs(r *http.Request) bool { return r.Context().Value(stopping.HolderKey{}) != nil }

func (w *pacedWriter) Write(p []byte) (int, error) {
	w.setDeadline(time.Now().Add(writeTimeout))
	return w.ResponseWriter.Write(p)
}

func (w *pacedWriter) FlushError() error {
	defer w.setDeadline(time.Time{}) // HTTP/2 ends a stream at its deadline, even if nothing waits
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *pacedWriter) setDeadline(t time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended && !w.isPaced {
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(t)
	}
}

// end leaves a moment for what is being written, and for the end of the response. Any goroutine may call it.
func (w *pacedWriter) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended {
		w.ended = true
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(stopping.Grace))
	}
}
