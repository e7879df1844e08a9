package telemetry

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// TraceHeader is the header that every traced message has.
const TraceHeader = "traceparent"

// ErrPanicked is the outcome of traced code until it returns.
var ErrPanicked = errors.New("it panicked")

// propagator is fixed, because every node must agree on it and the global one does nothing by default.
var propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

// InTrace reports whether ctx has a span.
func InTrace(ctx context.Context) bool { return trace.SpanContextFromContext(ctx).IsValid() }

// Inject writes the trace of ctx to a message's headers.
func Inject(ctx context.Context, to propagation.TextMapCarrier) { propagator.Inject(ctx, to) }

// Extract returns ctx with the trace in a message's headers.
func Extract(ctx context.Context, from propagation.TextMapCarrier) context.Context {
	return propagator.Extract(ctx, from)
}

// Continue returns ctx with the span and the baggage of parent.
func Continue(ctx, parent context.Context) context.Context {
	return baggage.ContextWithBaggage(trace.ContextWithSpan(ctx, trace.SpanFromContext(parent)), baggage.FromContext(parent))
}

// Parent returns ctx with the span that a new message belongs under: that of ctx, else one that the sender
// has put in the headers, else that of the calling task.
func Parent(ctx context.Context, headers propagation.TextMapCarrier) context.Context {
	if !InTrace(ctx) && headers.Get(TraceHeader) != "" {
		ctx = Extract(ctx, headers)
	}
	return inTasksTrace(ctx)
}

// inTasksTrace keeps a trace whole when a handler passes on its verticle's context and not its message's.
func inTasksTrace(ctx context.Context) context.Context {
	task := executor.TaskTrace()
	if task == nil || InTrace(ctx) {
		return ctx
	}
	if baggage.FromContext(ctx).Len() == 0 {
		ctx = baggage.ContextWithBaggage(ctx, baggage.FromContext(task))
	}
	return trace.ContextWithSpan(ctx, trace.SpanFromContext(task))
}

// Tracer starts a runtime's spans.
type Tracer struct {
	tracer    trace.Tracer
	addresses *labels
	workflows *workflowLabels
}

// Sending starts the span of a send, publish or request.
func (t *Tracer) Sending(ctx context.Context, operation, address string, isRequest bool) (context.Context, trace.Span) {
	kind := trace.SpanKindProducer
	if isRequest {
		kind = trace.SpanKindClient
	}
	return t.start(ctx, operation, address, kind, semconv.MessagingOperationTypeSend)
}

// Handling starts the span of a handler that runs on owner.
func (t *Tracer) Handling(ctx context.Context, owner *core.Context, address string, isRequest bool) (context.Context, trace.Span) {
	kind := trace.SpanKindConsumer
	if isRequest {
		kind = trace.SpanKindServer
	}
	ctx, span := t.start(ctx, "process", address, kind, semconv.MessagingOperationTypeProcess)
	describe(span, owner)
	return ctx, span
}

func describe(span trace.Span, owner *core.Context) {
	if g := owner.Group(); g.ID != "" && span.IsRecording() {
		span.SetAttributes(attribute.String("vertigo.verticle", textOf(g.Name)),
			attribute.String("vertigo.deployment.id", g.ID), attribute.Int("vertigo.instance", owner.Index()))
	}
}

func (t *Tracer) start(ctx context.Context, operation, address string, kind trace.SpanKind, class attribute.KeyValue) (context.Context, trace.Span) {
	name := operation
	if l := t.addresses.of(address); l != t.addresses.other { // back ends index span names as they do labels
		name += " " + l.text
	}
	return t.tracer.Start(ctx, name, trace.WithSpanKind(kind), trace.WithAttributes(class,
		semconv.MessagingSystemNameKey.String(system), semconv.MessagingOperationName(operation),
		semconv.MessagingDestinationName(textOf(address))))
}

// TraceBlocking returns fn within a span, if the caller is in a trace.
func TraceBlocking[T any](ctx context.Context, t *Tracer, fn func(context.Context) (T, error)) func(context.Context) (T, error) {
	parent := inTasksTrace(ctx)
	if !InTrace(parent) {
		return fn
	}
	return func(ctx context.Context) (result T, outcome error) {
		ctx, span := t.tracer.Start(Continue(ctx, parent), "blocking call")
		describe(span, core.Current())
		outcome = ErrPanicked
		defer func() { End(span, ErrorType(outcome), outcome) }()
		return fn(ctx)
	}
}

// End ends a span with an outcome.
func End(span trace.Span, errorType string, err error) {
	Fail(span, errorType, err)
	span.End()
}

// Fail marks a span as failed, unless err is nil.
func Fail(span trace.Span, errorType string, err error) {
	if err != nil && span.IsRecording() {
		headline, _, _ := strings.Cut(fmt.Sprint(err), "\n") // a panic's stack follows
		span.SetAttributes(semconv.ErrorTypeKey.String(errorType))
		span.SetStatus(codes.Error, textOf(headline))
	}
}

// Cause is an error that has a value of error.type to itself.
type Cause struct {
	Err  error
	Name string
}

// ErrorType returns the value of error.type for err. It is empty for nil.
func ErrorType(err error, known ...Cause) (name string) {
	if err == nil {
		return ""
	}
	defer func() {
		if recover() != nil { // in the user's Is or Unwrap, such as that of a nil pointer
			name = overflow
		}
	}()
	for _, cause := range known {
		if errors.Is(err, cause.Err) {
			return cause.Name
		}
	}
	if _, panicked := errors.AsType[*core.PanicError](err); panicked || errors.Is(err, ErrPanicked) {
		return "panic"
	}
	return overflow
}
