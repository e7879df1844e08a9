package eventbus

import (
	std "context"
	"errors"
	"iter"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// envelope is what travels with a body. A plain send has none. It never changes once sent, so all the
// receivers of a published message share one.
type envelope struct {
	headers   headers
	request   *request
	handling  *std.Context // only in a traced handler's own copy
	credit    *credit      // that its sender on another node has spent, or nil
	published bool
}

var plainPublished = &envelope{published: true}

// asking returns the request that waits for an answer to this message, if any.
func (e *envelope) asking() *request {
	if e == nil {
		return nil
	}
	return e.request
}

func (e *envelope) allHeaders() headers {
	if e == nil {
		return nil
	}
	return e.headers
}

type header = packet.Header

type headers []header

func (hs headers) first(name string) string { return packet.Headers(hs).Get(name) }

func (hs headers) with(name string, values ...string) headers {
	return headers(packet.Headers(hs).With(name, values...))
}

func (hs headers) all(yield func(name, value string) bool) {
	for _, h := range hs {
		if !yield(h.Name, h.Value) {
			return
		}
	}
}

// endpoint is where a message was received.
type endpoint struct {
	bus     *Bus
	owner   *core.Context
	address string
}

func (at *endpoint) contextFor(env *envelope) std.Context {
	ctx := at.owner.Public()
	switch {
	case env == nil:
		return ctx
	case env.handling != nil:
		return *env.handling
	case env.request != nil:
		ctx = env.request.requestContext
	}
	if len(env.headers) == 0 {
		return ctx
	}
	return env.headers.withTrace(ctx)
}

// Event is a received message. It may be kept, and used from any goroutine.
type Event[T any] struct {
	body     T
	env      *envelope
	endpoint *endpoint
}

// Body returns what was sent. Within a node it is the sender's own value, not a copy.
func (e Event[T]) Body() T { return e.body }

// Address returns the name that the message was sent to.
func (e Event[T]) Address() string { return e.endpoint.address }

// Header returns the first value of a header, whose name ignores case, or "".
func (e Event[T]) Header(name string) string { return e.env.allHeaders().first(name) }

// Headers yields every header, in the order added.
func (e Event[T]) Headers() iter.Seq2[string, string] { return e.env.allHeaders().all }

// IsPublished reports whether the message went to every consumer, and not just to this one.
func (e Event[T]) IsPublished() bool { return e.env != nil && e.env.published }

// Context returns a context that derives from the consumer's and carries the sender's trace. For a request it has
// the requester's deadline, and it also ends when the requester gives up, or once the handler has both answered and returned.
// A one-way sender's cancellation never reaches it.
func (e Event[T]) Context() std.Context { return e.endpoint.contextFor(e.env) }

// Message is an Event that can be answered, at once or later, from any goroutine. Only the first answer
// counts. A request left unanswered fails with ErrGone when the consumer's instance ends.
type Message[Q, R any] struct {
	Event[Q]
}

// IsRequest reports whether the sender waits for an answer.
func (m Message[Q, R]) IsRequest() bool { return m.env.asking() != nil }

// Reply answers a request, and does nothing for any other message.
// A reply that comes after the requester has given up is a dead letter.
func (m Message[Q, R]) Reply(body R, opts ...SendOption) {
	if r := m.env.asking(); r != nil {
		_ = r.answer(body, opts, nil) // the requester is told of any error
	}
}

// Fail answers a request with an error. If nobody waits for an answer, the error is logged.
func (m Message[Q, R]) Fail(err error) {
	if err == nil {
		err = errors.New("the consumer failed the message with a nil error")
	}
	if m.env != nil && m.env.handling != nil {
		telemetry.Fail(trace.SpanFromContext(*m.env.handling), errorType(err), err)
	}
	m.endpoint.fail(m.env, err)
}

// Converse replies and waits, as Request does, for the answer to that reply.
// It fails unless the other side used Converse too.
func (m Message[Q, R]) Converse(body R, opts ...SendOption) (Message[Q, R], error) {
	next := newRequest()
	next.conversing, next.replyType = true, typeOf[Q]()
	if err := m.endpoint.converse(m.env.asking(), next, body, opts); err != nil {
		return Message[Q, R]{}, &Error{Address: m.endpoint.address, Err: err}
	}
	next.await(m.endpoint.owner.Public())
	return messageOf[Q, R](next)
}
