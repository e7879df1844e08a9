package telemetry

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
)

const (
	workflowKey attribute.Key = "vertigo.workflow.name"
	stepKey     attribute.Key = "vertigo.workflow.step.name"
	stateKey    attribute.Key = "vertigo.workflow.state"
)

// A step may take minutes, and a run weeks.
var (
	stepBounds = metric.WithExplicitBucketBoundaries(0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 60, 600, 3600)
	runBounds  = metric.WithExplicitBucketBoundaries(0.01, 0.05, 0.1, 0.5, 1, 5, 10, 60, 600, 3600, 6*3600, 24*3600, 7*24*3600, 30*24*3600)
)

var activeRunMetrics = []metricDef[int]{
	{"vertigo.workflow.active", "{run}", "Runs in memory.", false, func(n int) int64 { return int64(n) }},
}

// workflowLabels has a limit of steps for each workflow, so one that names its steps after its data leaves the others theirs.
type workflowLabels struct {
	names *labels

	mu    sync.Mutex
	steps map[*label]*labels
}

func newWorkflowLabels() *workflowLabels {
	return &workflowLabels{names: newLabels(workflowKey, placeLabels), steps: map[*label]*labels{}}
}

// ofStep returns the label of a step, which has its workflow's attribute too, and whether that is its own.
func (w *workflowLabels) ofStep(workflow, step string) (_ *label, isOwn bool) {
	name := w.names.of(workflow)
	w.mu.Lock()
	steps := w.steps[name]
	if steps == nil {
		steps = newLabels(stepKey, placeLabels, name.attributes...)
		w.steps[name] = steps
	}
	w.mu.Unlock()
	l := steps.of(step)
	return l, name != w.names.other && l != steps.other
}

// workflowMetrics are the instruments for runs and steps.
type workflowMetrics struct {
	workflows                *workflowLabels
	started, parked, replays metric.Int64Counter
	runs, tries              metric.Float64Histogram
}

func newWorkflowMetrics(meter metric.Meter, workflows *workflowLabels) (workflowMetrics, error) {
	var failures error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		failures = errors.Join(failures, err)
		return c
	}
	duration := func(name, description string, bounds metric.HistogramOption) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), bounds)
		failures = errors.Join(failures, err)
		return h
	}
	m := workflowMetrics{
		workflows: workflows,
		started:   counter("vertigo.workflow.started", "{run}", "Runs that have started."),
		parked:    counter("vertigo.workflow.parked", "{run}", "Times that a run has been parked."),
		replays:   counter("vertigo.workflow.replays", "{replay}", "Times that a run has been brought back from its journal."),
		runs:      duration("vertigo.workflow.run.duration", "Time from the start of a run to its end.", runBounds),
		tries:     duration("vertigo.workflow.step.duration", "Time that a try of a step took.", stepBounds),
	}
	return m, failures
}

// RunStarted counts a run.
func (m *Metrics) RunStarted(workflow string) {
	m.started.Add(context.Background(), 1, m.workflows.names.of(workflow).option)
}

// RunParked counts the parking of a run.
func (m *Metrics) RunParked(workflow string) {
	m.parked.Add(context.Background(), 1, m.workflows.names.of(workflow).option)
}

// RunReplayed counts a replay.
func (m *Metrics) RunReplayed(workflow string) {
	m.replays.Add(context.Background(), 1, m.workflows.names.of(workflow).option)
}

// RunEnded records a run, and the state that it has ended in.
func (m *Metrics) RunEnded(workflow, state string, took time.Duration) {
	attributes := append(m.workflows.names.of(workflow).attributes, stateKey.String(state))
	m.runs.Record(context.Background(), took.Seconds(), withSet(attributes))
}

// StepTried records a try of a step.
func (m *Metrics) StepTried(workflow, step string, took time.Duration, errorType string) {
	l, _ := m.workflows.ofStep(workflow, step)
	option := l.option
	if errorType != "" {
		option = withErrorType(l.attributes, errorType)
	}
	m.tries.Record(context.Background(), took.Seconds(), option)
}

// workflowReadings adds up the workflows that share a label.
func (o *observer) workflowReadings(workflows []stats.Workflow) (readings []reading) {
	sums := map[*label]int{}
	for _, w := range workflows {
		sums[o.metrics.workflows.names.of(w.Name)] += w.Active
	}
	for l, sum := range sums {
		readings = append(readings, readingsOf(o, activeRunMetrics, sum, l.option)...)
	}
	return readings
}

// Step starts the span of a try, the first of which is attempt 1.
func (t *Tracer) Step(ctx context.Context, workflow, key, step string, attempt int, host *core.Context) (context.Context, trace.Span) {
	name := "step"
	l, isOwn := t.workflows.ofStep(workflow, step)
	if isOwn { // back ends index span names as they do labels
		name += " " + workflow + "." + l.text
	}
	ctx, span := t.tracer.Start(ctx, name, trace.WithAttributes(workflowKey.String(workflow), stepKey.String(textOf(step)),
		attribute.String("vertigo.workflow.key", textOf(key)), attribute.Int("vertigo.workflow.step.attempt", attempt)))
	describe(span, host)
	return ctx, span
}
