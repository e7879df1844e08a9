package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
)

const (
	kindKey   attribute.Key = "vertigo.entity.kind"
	methodKey attribute.Key = "vertigo.entity.method"
)

var kindMetrics = []metricDef[stats.Kind]{
	{"vertigo.entity.shards", "{shard}", "Shards that this node owns, of 128.", false, func(k stats.Kind) int64 { return int64(k.Shards) }},
	{"vertigo.entity.active", "{entity}", "Entities in memory.", false, func(k stats.Kind) int64 { return int64(k.Active) }},
	{"vertigo.entity.backlog", "{call}", "Calls that have been accepted and have not ended.", false,
		func(k stats.Kind) int64 { return int64(k.Backlog) }},
	{"vertigo.entity.failing", "{delivery}", "Sends and reminders that have failed, and are tried again.", false,
		func(k stats.Kind) int64 { return int64(k.Failing) }},
	{"vertigo.entity.parked", "{delivery}", "Sends and reminders that wait for Retry or Drop.", false,
		func(k stats.Kind) int64 { return int64(k.Parked) }},
}

// entityMetrics are the instruments for turns and commits.
type entityMetrics struct {
	kinds          *labels
	turns, commits metric.Float64Histogram
	grouped        metric.Int64Histogram
}

func newEntityMetrics(meter metric.Meter) (entityMetrics, error) {
	turns, turnsErr := meter.Float64Histogram("vertigo.entity.turn.duration", metric.WithUnit("s"), durationBounds,
		metric.WithDescription("Time from the beginning of a turn to its commit or failure."))
	commits, commitsErr := meter.Float64Histogram("vertigo.store.commit.duration", metric.WithUnit("s"), durationBounds,
		metric.WithDescription("Time that the store took for a commit."))
	grouped, groupedErr := meter.Int64Histogram("vertigo.store.commit.size", metric.WithUnit("{change}"),
		metric.WithExplicitBucketBoundaries(1, 4, 16, 64, 256, 1024), metric.WithDescription("Turns and other changes in a commit."))
	return entityMetrics{newLabels(kindKey, placeLabels), turns, commits, grouped}, errors.Join(turnsErr, commitsErr, groupedErr)
}

// TurnEnded records a turn. Methods are declared in the program, so they need no limit.
func (m *Metrics) TurnEnded(kind, method string, took time.Duration, errorType string) {
	attributes := append(m.kinds.of(kind).attributes, methodKey.String(method))
	m.turns.Record(context.Background(), took.Seconds(), withErrorType(attributes, errorType))
}

// Committed records a commit of so many changes.
func (m *Metrics) Committed(changes int, took time.Duration, errorType string) {
	m.commits.Record(context.Background(), took.Seconds(), withErrorType(nil, errorType))
	m.grouped.Record(context.Background(), int64(changes))
}

func withErrorType(attributes []attribute.KeyValue, errorType string) metric.MeasurementOption {
	if errorType != "" {
		attributes = append(attributes, semconv.ErrorTypeKey.String(errorType))
	}
	return withSet(attributes)
}

// kindReadings adds up the kinds that share a label.
func (o *observer) kindReadings(kinds []stats.Kind) (readings []reading) {
	sums := map[*label]stats.Kind{}
	for _, k := range kinds {
		l := o.metrics.kinds.of(k.Name)
		sum := sums[l]
		sums[l] = stats.Kind{Shards: sum.Shards + k.Shards, Active: sum.Active + k.Active, Backlog: sum.Backlog + k.Backlog,
			Failing: sum.Failing + k.Failing, Parked: sum.Parked + k.Parked}
	}
	for l, sum := range sums {
		readings = append(readings, readingsOf(o, kindMetrics, sum, l.option)...)
	}
	return readings
}

// Entity starts the span of a call to an entity or, given the context that it runs on, of a turn.
func (t *Tracer) Entity(ctx context.Context, operation, kind, method, key string, as trace.SpanKind, host *core.Context) (context.Context, trace.Span) {
	ctx, span := t.tracer.Start(ctx, operation+" "+kind+"."+method, trace.WithSpanKind(as),
		trace.WithAttributes(kindKey.String(kind), methodKey.String(method), attribute.String("vertigo.entity.key", textOf(key))))
	if host != nil {
		describe(span, host)
	}
	return ctx, span
}

// Committing starts the span of a commit. It serves many traces, so it is a child in the first and linked to all.
func (t *Tracer) Committing(store string, changes []trace.Link) trace.Span {
	ctx := trace.ContextWithSpanContext(context.Background(), changes[0].SpanContext)
	_, span := t.tracer.Start(ctx, "commit", trace.WithSpanKind(trace.SpanKindClient), trace.WithLinks(changes...),
		trace.WithAttributes(attribute.String("vertigo.store", store)))
	return span
}
