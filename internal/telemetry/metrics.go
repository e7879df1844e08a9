package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/vertigo/vertigo/internal/core"
)

// placeLabels limits the names that have labels: of pools, servers, kinds, workflows, and the steps of one workflow.
const placeLabels = 100

// durationBounds begin lower than the conventions' 5 ms, since most of what is timed here takes microseconds.
var durationBounds = metric.WithExplicitBucketBoundaries(
	0.00001, 0.00005, 0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 60)

// Metrics are the instruments that are told of events. A one-way message is not among those: it is counted
// by its consumer in any case, and that count is read when metrics are collected.
type Metrics struct {
	addresses, pools, servers *labels
	entityMetrics
	workflowMetrics

	requests, waited, ran, lateness metric.Float64Histogram
	timers                          metric.Int64UpDownCounter
	answered                        sampleBuffer // for requests
	accepted, refused               metric.Int64Counter
}

func newMetrics(rt *core.Runtime, meter metric.Meter, addresses *labels, workflows *workflowLabels) (*Metrics, error) {
	var failures error
	duration := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), durationBounds)
		failures = errors.Join(failures, err)
		return h
	}
	connections := func(name, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit("{connection}"), metric.WithDescription(description))
		failures = errors.Join(failures, err)
		return c
	}
	timers, err := meter.Int64UpDownCounter("vertigo.timer.active", metric.WithUnit("{timer}"),
		metric.WithDescription("Timers that have yet to fire or be stopped."))
	m := &Metrics{
		addresses: addresses,
		pools:     newLabels("vertigo.pool.name", placeLabels),
		servers:   newLabels("vertigo.server.address", placeLabels),
		requests:  duration("messaging.client.operation.duration", "Time from a request to its reply or failure."),
		waited:    duration("vertigo.pool.wait.duration", "Time that a job waited for its turn and a slot."),
		ran:       duration("vertigo.pool.run.duration", "Time that a job held its slot."),
		lateness:  duration("vertigo.timer.delay", "Time from when a timer was due to when its function began."),
		timers:    timers,
		accepted:  connections("vertigo.server.accepted", "Connections accepted."),
		refused:   connections("vertigo.server.refused", "Connections refused for being over the limit."),
	}
	failures = errors.Join(failures, err)
	m.entityMetrics, err = newEntityMetrics(meter)
	failures = errors.Join(failures, err)
	m.workflowMetrics, err = newWorkflowMetrics(meter, workflows)
	m.answered.rt.Store(rt)
	m.answered.record = m.recordAnswered
	return m, errors.Join(failures, err)
}

// Names reports whether an address has a label of its own.
func (m *Metrics) Names(address string) bool {
	return m.addresses.within(address, 0) != m.addresses.other
}

// RequestEnded records a request. Its error type is empty if it was answered.
func (m *Metrics) RequestEnded(address string, took time.Duration, errorType string) {
	if errorType == "" {
		m.answered.add(sample{address, took})
		return
	}
	attributes := append(m.addresses.of(address).attributes, requestOperation, semconv.ErrorTypeKey.String(errorType))
	m.requests.Record(context.Background(), took.Seconds(), withSet(attributes))
}

func (m *Metrics) recordAnswered(samples []sample) {
	var l *label
	for i, s := range samples {
		if i == 0 || s.address != samples[i-1].address {
			l = m.addresses.of(s.address)
		}
		m.requests.Record(context.Background(), s.took.Seconds(), l.answered...)
	}
}

// JobBegan records how long a job waited.
func (m *Metrics) JobBegan(pool string, waited time.Duration) {
	m.waited.Record(context.Background(), waited.Seconds(), m.pools.of(pool).option)
}

// JobEnded records how long a job ran.
func (m *Metrics) JobEnded(pool string, ran time.Duration) {
	m.ran.Record(context.Background(), ran.Seconds(), m.pools.of(pool).option)
}

// Connections adds to a server's counts. They are not read at a collection, since the server may be gone by then.
func (m *Metrics) Connections(address, protocol string, accepted, refused int64) {
	server := m.server(address, protocol)
	m.accepted.Add(context.Background(), accepted, server)
	m.refused.Add(context.Background(), refused, server)
}

func (m *Metrics) server(address, protocol string) metric.MeasurementOption {
	return withSet(append(m.servers.of(address).attributes, semconv.NetworkProtocolName(protocol)))
}

// TimerLive records that a timer has become live, or is no longer.
func (m *Metrics) TimerLive(live bool) {
	change := int64(-1)
	if live {
		change = 1
	}
	m.timers.Add(context.Background(), change)
}

// TimerFired records how late a timer's function began.
func (m *Metrics) TimerFired(late time.Duration) {
	m.lateness.Record(context.Background(), late.Seconds())
}
