// Package sse writes server-sent events.
package sse

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/fanout"
)

// Heartbeat is the default time after which a quiet stream is sent a comment.
const Heartbeat = 15 * time.Second

// Comment is a frame that clients ignore. Nobody may change it.
var Comment = []byte(":\n\n")

// Event returns the frame for data, which is one line.
func Event(data []byte) []byte { return slices.Concat([]byte("data: "), data, []byte("\n\n")) }

// SetHeader makes a response a stream.
func SetHeader(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold events back
}

// IsAskedFor reports whether a request is for a stream, as that of a browser's EventSource is.
func IsAskedFor(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/event-stream")
}

// PutOff answers with an empty stream, which has a browser ask again in a second. It never would after a status other
// than 200, and a proxy makes a 502 of a connection that breaks before its header.
func PutOff(w http.ResponseWriter) {
	SetHeader(w)
	_, _ = io.WriteString(w, "retry: 1000\n\n") // it fails if the client has gone
}

// Stream sends the first frames and then the queue's, with a comment after each heartbeat that has none. It returns
// the error of the queue or of a write.
func Stream(w http.ResponseWriter, first [][]byte, queue *fanout.Queue, heartbeat time.Duration) error {
	frames := first
	for {
		err := send(w, frames)
		if err != nil {
			return err
		}
		frames, err = next(queue, heartbeat)
		if err != nil {
			return err
		}
	}
}

func next(queue *fanout.Queue, heartbeat time.Duration) ([][]byte, error) {
	quiet, cancel := context.WithTimeout(context.Background(), heartbeat)
	defer cancel()
	frames, err := queue.Take(quiet)
	if quiet.Err() != nil && errors.Is(err, context.DeadlineExceeded) {
		return [][]byte{Comment}, nil
	}
	return frames, err
}

func send(w http.ResponseWriter, frames [][]byte) error {
	for _, frame := range frames {
		_, err := w.Write(frame)
		if err != nil {
			return err
		}
	}
	return http.NewResponseController(w).Flush()
}
