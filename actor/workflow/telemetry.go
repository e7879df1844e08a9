package workflow

import (
	std "context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Metrics are told of an event only once its turn has committed, so a turn that is repeated counts once. A span says
// what happened, and so a try has one whether or not its outcome is recorded.

// noteStart keeps the turn's trace in the new run, and counts that.
func (h *host) noteStart(t *runTurn) {
	t.State.Trace = headersOf(t)
	if h.metrics != nil {
		resident.TurnOf(t).Then(func() { h.metrics.RunStarted(h.def.name) })
	}
}

func (h *host) noteParking(t *runTurn) {
	if h.metrics != nil {
		resident.TurnOf(t).Then(func() { h.metrics.RunParked(h.def.name) })
	}
}

// noteEnd counts a run that the turn has ended, and drops its trace, which nothing continues any more.
func (h *host) noteEnd(t *runTurn) {
	run := t.State
	run.Trace = nil
	if h.metrics != nil {
		state, took := stateOf(run.GetState()), time.Duration(run.GetEnded()-run.GetStarted())
		resident.TurnOf(t).Then(func() { h.metrics.RunEnded(h.def.name, state.String(), took) })
	}
}

// noteReplay is given how many records have been read, and with what outcome. With none, there is nothing to replay.
func (h *host) noteReplay(records int, err error) {
	if h.metrics != nil && err == nil && records > 0 {
		h.metrics.RunReplayed(h.def.name)
	}
}

// headersOf returns the trace of ctx as it is stored, or nil.
func headersOf(ctx std.Context) (headers []*storev1.Header) {
	if !telemetry.InTrace(ctx) {
		return nil
	}
	carrier := propagation.MapCarrier{}
	telemetry.Inject(ctx, carrier)
	for _, name := range slices.Sorted(maps.Keys(carrier)) {
		headers = append(headers, &storev1.Header{Name: []byte(name), Value: []byte(carrier[name])})
	}
	return headers
}

// traceOf returns a context that has only the run's trace, or nil if that has none.
func traceOf(run *storev1.Run) std.Context {
	if len(run.GetTrace()) == 0 {
		return nil
	}
	carrier := propagation.MapCarrier{}
	for _, h := range run.GetTrace() {
		carrier[string(h.GetName())] = string(h.GetValue())
	}
	return telemetry.Extract(std.Background(), carrier)
}

// inTrace returns ctx in the trace of the run's start.
func (x *execution) inTrace(ctx std.Context) std.Context {
	if x.trace == nil {
		return ctx
	}
	return telemetry.Continue(ctx, x.trace)
}

// tryMeter is the part of a try that measures it. None of it is guarded by the execution's mutex.
type tryMeter struct {
	began timer.Instant              // owned by the try's goroutine
	span  atomic.Pointer[trace.Span] // taken by whoever ends it: that goroutine, or the timer that gives it up
}

// tryMeasure is what the metrics are to be told of a try. It goes from its work to the item that records the try.
type tryMeasure struct {
	took      time.Duration
	errorType string
}

// beginMeasure returns the context for the step's function. The try's goroutine calls it, with no lock.
func (t *try) beginMeasure(ctx std.Context) std.Context {
	w := t.work
	x, h := w.execution, w.execution.host
	ctx = x.inTrace(ctx)
	if h.metrics != nil {
		t.began = h.rt.Now()
	}
	if h.tracer == nil {
		return ctx
	}
	x.mu.Lock()
	attempt := int(w.attempts) + 1
	x.mu.Unlock()
	ctx, span := h.tracer.Step(ctx, h.def.name, x.at.Key, w.call.name(), attempt, h.ctx)
	t.span.Store(&span)
	return ctx
}

// endMeasure ends the span of a try that has returned, and whose context has not been ended for that yet. It returns
// nil without metrics. The try's goroutine calls it, with no lock.
func (t *try) endMeasure(ctx std.Context, o *outcome, panicked error) *tryMeasure {
	h := t.work.execution.host
	if h.metrics == nil && h.tracer == nil {
		return nil
	}
	errorType, err := o.classify(ctx, panicked)
	span := t.span.Swap(nil)
	if span != nil {
		telemetry.End(*span, errorType, err)
	}
	if h.metrics == nil {
		return nil
	}
	return &tryMeasure{time.Duration(h.rt.Now() - t.began), errorType}
}

// classify returns the value of error.type, and the error. It goes by the error's record, and so runs no user's code.
func (o *outcome) classify(ctx std.Context, panicked error) (string, error) {
	switch {
	case panicked != nil:
		return "panic", panicked
	case errors.Is(o.misfit, eventbus.ErrTooLarge):
		return "too_large", o.misfit
	case o.misfit != nil:
		return "type", o.misfit
	}
	err := restoreError(o.recorded)
	switch {
	case err == nil:
		return "", nil
	case o.recorded.Code != nil:
		return "failure", err
	case o.recorded.GetTimeout():
		return "timeout", err
	case ctx.Err() != nil:
		return "canceled", err
	}
	return telemetry.ErrorType(err), err
}

// keepMeasure is called under the mutex. A try that was given up has been measured already.
func (t *try) keepMeasure(measure *tryMeasure) {
	if !t.abandoned {
		t.work.measure = measure
	}
}

// measureAbandoned is called under the mutex, for a try that may never return.
func (t *try) measureAbandoned(cause *storev1.Error) {
	w := t.work
	h := w.execution.host
	if h.metrics != nil {
		w.measure = &tryMeasure{w.call.settings.timeLimit + overdueGrace, "timeout"}
	}
	span := t.span.Swap(nil)
	if span != nil {
		h.rt.Go(role, func() { telemetry.End(*span, "timeout", restoreError(cause)) }) // which calls the user's exporter
	}
}

// takeMeasure is called under the mutex.
func (w *work) takeMeasure() *tryMeasure {
	measure := w.measure
	w.measure = nil
	return measure
}

// noteTry counts the try, if any, that an item of the turn records.
func (h *host) noteTry(t *runTurn, it item) {
	if it.measure != nil {
		step, measure := string(it.entry.GetStep().GetName()), it.measure
		resident.TurnOf(t).Then(func() { h.metrics.StepTried(h.def.name, step, measure.took, measure.errorType) })
	}
}
