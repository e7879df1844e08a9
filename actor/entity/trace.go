package entity

import (
	std "context"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// beginTrace starts the span of a call, and puts it in the headers. With no tracer, it only passes on the caller's.
func (c *call) beginTrace(ctx std.Context, operation string, as trace.SpanKind) {
	tracer := telemetry.TracerOf(c.from.Runtime())
	if tracer == nil && (ctx == c.from.Public() || !telemetry.InTrace(ctx)) {
		return
	}
	if tracer != nil {
		ctx, c.span = tracer.Entity(telemetry.Parent(ctx, &c.headers), operation, c.to.kind.name, c.to.method, c.key, as, nil)
	}
	telemetry.Inject(ctx, &c.headers)
}

// beginTrace returns the turn's context, in its caller's trace. The span lasts until the turn has committed.
func (t *turn) beginTrace(ctx std.Context) std.Context {
	c := t.call
	if c.headers.Get(telemetry.TraceHeader) != "" {
		ctx = telemetry.Extract(ctx, &c.headers)
	}
	if tracer := t.host.kind.tracer; tracer != nil && !t.isResidents() {
		as := trace.SpanKindConsumer
		if c.op == opRequest {
			as = trace.SpanKindServer
		}
		ctx, t.span = tracer.Entity(ctx, "turn", c.to.kind.name, c.to.method, c.key, as, t.host.ctx)
		executor.Current().Trace = ctx
	}
	return ctx
}

// isResidents reports whether the turn is a resident's own, or the reminder that brings one back. Each would be the root
// of a trace that shows nothing, so it has no span.
func (t *turn) isResidents() bool {
	return t.host.residents != nil && (t.call.op == opWork || t.call.op == opRemind)
}

// passTrace puts a call that the turn makes without a context in the turn's trace.
func (t *turn) passTrace(to *call) {
	if t.span == nil && t.call.headers.Get(telemetry.TraceHeader) == "" {
		return
	}
	ctx := telemetry.Extract(std.Background(), &t.call.headers)
	if t.span != nil {
		ctx = trace.ContextWithSpan(ctx, t.span)
	}
	telemetry.Inject(ctx, &to.headers)
}

// endMeasure records a turn that reached its handler, once its outcome is known.
func (t *turn) endMeasure(err error) {
	k := t.host.kind
	if t.span != nil {
		telemetry.End(t.span, errorType(err), err)
	}
	if k.metrics != nil && t.handler != nil {
		k.metrics.TurnEnded(k.name, t.call.to.method, time.Duration(k.rt.Now()-t.began), errorType(err))
	}
}

var errorTypes = []telemetry.Cause{
	{Err: ErrNotCommitted, Name: "not_committed"}, {Err: ErrSchema, Name: "schema"}, {Err: ErrCycle, Name: "cycle"},
	{Err: ErrIDReused, Name: "id_reused"}, {Err: ErrPurged, Name: "purged"}, {Err: eventbus.ErrFull, Name: "full"}, {Err: eventbus.ErrNoHandlers, Name: "no_handlers"},
	{Err: eventbus.ErrTimeout, Name: "timeout"}, {Err: eventbus.ErrGone, Name: "gone"}, {Err: eventbus.ErrType, Name: "type"},
	{Err: eventbus.ErrTooLarge, Name: "too_large"}, {Err: std.Canceled, Name: "canceled"},
}

// errorType names the kind of an error for the attribute error.type, or is empty if there is none.
func errorType(err error) string { return telemetry.ErrorType(err, errorTypes...) }

// traceName and traceBody are for the test kit's trace.
func (c *call) traceName() string { return c.to.address + " of " + c.key }

func (v *value) traceBody() any {
	if v.encoding == codec.JSON {
		return plainText(v.data)
	}
	return v.reportedBody()
}

type plainText []byte

func (t plainText) String() string { return string(t) }
