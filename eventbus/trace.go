package eventbus

import (
	std "context"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// A trace travels in a message's headers, so it crosses nodes like any other.

// beginTrace starts the span of the sending call. With no tracer, it only passes on the sender's own.
func (m *outgoing) beginTrace(ctx std.Context, how Way) {
	carried := packet.Headers(m.headers)
	if tracer := m.bus.tracer; tracer != nil {
		ctx, m.span = tracer.Sending(telemetry.Parent(ctx, &carried), how.String(), m.to.name, how == Requested)
	}
	telemetry.Inject(ctx, &carried)
	m.headers = headers(carried)
}

// withTrace returns ctx with the trace that the headers carry, if any.
func (hs headers) withTrace(ctx std.Context) std.Context {
	if hs.first(telemetry.TraceHeader) == "" {
		return ctx
	}
	carried := packet.Headers(hs)
	return telemetry.Extract(ctx, &carried)
}

// continuing returns hs with the trace of an earlier turn of the conversation.
func (hs headers) continuing(earlier headers) headers {
	if earlier.first(telemetry.TraceHeader) == "" {
		return hs
	}
	carried := packet.Headers(hs)
	telemetry.Inject(earlier.withTrace(std.Background()), &carried)
	return headers(carried)
}

// deliverTraced calls the handler within a span.
func (c *Consumer) deliverTraced(body any, env *envelope) (reply any, err error) {
	var traced envelope
	if env != nil {
		traced = *env
	}
	ctx, span := c.bus.tracer.Handling(c.contextFor(env), c.owner, c.address, traced.request != nil)
	traced.handling = &ctx
	outcome := telemetry.ErrPanicked
	defer func() { telemetry.End(span, errorType(outcome), outcome) }()
	defer executor.JoinTrace(ctx)()
	reply, outcome = c.handler.deliver(&c.endpoint, body, &traced)
	return reply, outcome
}

func (r *request) endMeasure() {
	bus, kind := r.requester.bus, errorType(r.err)
	if r.span != nil {
		telemetry.End(r.span, kind, r.err)
	}
	if bus.metrics != nil {
		bus.metrics.RequestEnded(r.requester.address, time.Duration(bus.rt.Now()-r.began), kind)
	}
}

var errorTypes = []telemetry.Cause{
	{Err: ErrFull, Name: "full"}, {Err: ErrNoHandlers, Name: "no_handlers"}, {Err: ErrTimeout, Name: "timeout"},
	{Err: ErrGone, Name: "gone"}, {Err: ErrType, Name: "type"}, {Err: ErrTooLarge, Name: "too_large"},
	{Err: std.Canceled, Name: "canceled"},
}

// errorType names the kind of an error for the attribute error.type, or is empty if there is none.
func errorType(err error) string { return telemetry.ErrorType(err, errorTypes...) }
