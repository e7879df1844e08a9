package server

import (
	std "context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/fanout"
	"github.com/vertigo/vertigo/internal/option"
	"github.com/vertigo/vertigo/internal/sse"
)

// EventsOption is a setting for [Events].
type EventsOption func(*eventsSettings) error

type eventsSettings struct {
	heartbeat time.Duration
	buffer    int
}

// Heartbeat sets how often a quiet stream is sent a comment, which keeps proxies from closing it and finds a client
// that has gone. The default is 15 s.
func Heartbeat(d time.Duration) EventsOption {
	return func(s *eventsSettings) error { return option.Positive("Heartbeat", &s.heartbeat, d) }
}

// EventBuffer sets how many bytes of events may wait for a client before it is dropped. The default is 1 MiB.
func EventBuffer(bytes int) EventsOption {
	return func(s *eventsSettings) error { return option.Positive("EventBuffer", &s.buffer, bytes) }
}

// The streams of one instance and topic share a consumer, so that an event is encoded once.
var eventHubs = core.NewService(func(*core.Runtime) *fanout.Hub[eventSource, []byte] { return new(fanout.Hub[eventSource, []byte]) })

type eventSource struct {
	owner *core.Context
	topic any // an eventbus.Topic of any type
}

// Events streams a topic as server-sent events, each a body in JSON, until the client leaves or the instance stops,
// and then returns nil. The client gets what is published once it has the response's header. A Send reaches one stream.
//
// A client that falls behind holds up nobody: its response is broken off, and the error is [ErrSlowReader]. A browser
// then reconnects, and has missed what came between. A stream that is being opened as the instance ends is an empty one,
// so that a browser reconnects then too. If it cannot begin for another reason, the client has been given status 500.
//
// r's context must derive from a verticle's, as it does under [ListenHTTP]. In a Serial deployment, the calling task
// ceases to exclude others.
func Events[T any](w http.ResponseWriter, r *http.Request, topic eventbus.Topic[T], opts ...EventsOption) error {
	s, err := openEventStream(w, r, topic, opts)
	if isInterruption(err) {
		sse.PutOff(w)
		return nil
	}
	if err != nil {
		failResponse(w, http.StatusInternalServerError)
		return fmt.Errorf("server: streaming %.200q: %w", topic.Name(), err)
	}
	defer s.unsubscribe()
	sse.SetHeader(w)
	if r.Method == http.MethodHead {
		return nil
	}
	return s.run(r.Context())
}

// isInterruption reports whether a stream has failed to open because its instance or its request has ended.
func isInterruption(err error) bool {
	return errors.Is(err, std.Canceled) || errors.Is(err, eventbus.ErrGone) // core.ErrClosed is the first
}

type eventStream struct {
	eventsSettings
	owner       *core.Context
	writer      http.ResponseWriter
	queue       *fanout.Queue
	unsubscribe func()
}

func openEventStream[T any](w http.ResponseWriter, r *http.Request, topic eventbus.Topic[T], opts []EventsOption) (s *eventStream, err error) {
	s = &eventStream{eventsSettings: eventsSettings{heartbeat: sse.Heartbeat, buffer: 1 << 20}, writer: w}
	if err := option.Apply(&s.eventsSettings, opts); err != nil {
		return nil, err
	}
	if s.owner, err = core.From(r.Context()); err != nil {
		return nil, err
	}
	if task := executor.Current(); task != nil {
		task.LeaveSerial() // or the consumer could never run
	}
	// The deadline fails a write that is waiting for the client. A writer that has none is left to its own timeouts.
	s.queue = fanout.NewQueue(s.buffer, func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0)) })
	source := encodedEvents((*context.Context)(s.owner), topic)
	s.unsubscribe, err = eventHubs.Of(s.owner.Runtime()).Subscribe(r.Context(), eventSource{s.owner, topic}, source, s.queue.Push)
	return s, err
}

func encodedEvents[T any](owner *context.Context, topic eventbus.Topic[T]) fanout.Source[[]byte] {
	return func(deliver func([]byte, bool)) (io.Closer, error) {
		return topic.Consume(owner, func(e eventbus.Event[T]) {
			body, err := codec.EncodeForClient(e.Body())
			if err != nil {
				owner.Logger().Error("an event cannot be streamed", "address", topic.Name(), "error", err)
				return
			}
			deliver(sse.Event(body), e.IsPublished())
		})
	}
}

func (s *eventStream) run(request std.Context) error {
	rt := s.owner.Runtime()
	defer rt.AfterDone(request, s.queue.Close)()
	defer rt.AfterDone(s.owner.Public(), s.queue.Close)()
	err := sse.Stream(s.writer, [][]byte{sse.Comment}, s.queue, s.heartbeat)
	if errors.Is(err, http.ErrNotSupported) {
		return fmt.Errorf("server: events cannot be streamed to a writer that does not flush: %w", err)
	}
	if s.queue.Overflowed() {
		return ErrSlowReader
	}
	return nil // a write fails when the client has left
}
