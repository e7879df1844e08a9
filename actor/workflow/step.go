package workflow

import (
	std "context"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/option"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// overdueGrace is how long after its limit a try is given up, if it has not returned.
	overdueGrace = time.Second
	// maxAbandoned is how many tries of a step may be left running.
	maxAbandoned = 3
)

// Step runs fn at least once, and records its result once, before it returns that. fn has a goroutine of its own: it may
// block, and must leave the verticle's state alone. Its id is 32 hexadecimal digits that are the same on every try, and
// suit an idempotency key. Its context ends at its [TimeLimit], with a cancellation of the run, and with its host.
//
// An error that is or wraps an *eventbus.Failure, or that is the last of its [Tries], is recorded and returned. After any
// other, fn is tried again, with pauses that grow to a minute. A panic parks the run, and so does a result that cannot
// be stored.
//
// The result and the error come from their record, also the first time. A Failure, [ErrCancelled], [ErrNotFound],
// eventbus.ErrTimeout and entity.ErrIDReused keep their identity, and other errors only their text.
func Step[R any](r *Run, name string, fn func(ctx std.Context, id string) (R, error), opts ...StepOption) (R, error) {
	var none R
	c := &call{step: newStep(name, storev1.Step_SORT_STEP), settings: stepSettings{timeLimit: defaultTimeLimit}}
	err := option.Apply(&c.settings, opts)
	if fn == nil {
		err = errors.New("its function is nil")
	}
	if err != nil {
		return none, fmt.Errorf("workflow: step %.*q: %w", maxStepName, name, err)
	}
	c.misfit = codec.For[R]().Err()
	c.try = func(ctx std.Context, rt *core.Runtime, id string) (o outcome) {
		result, err := fn(ctx, id)
		if err != nil {
			o.err = err
			return o
		}
		o.result, o.misfit = encode(rt, "result", &result)
		return o
	}
	return valueOf[R](r, c)
}

// outcome is how a try has ended.
type outcome struct {
	result   encoded
	err      error          // the step's own
	recorded *storev1.Error // the same
	misfit   error          // why the result cannot be stored
	panicked error
}

// try is one run of a step's function. It has one of the host's places for steps until it has returned or been given
// up. The execution's mutex guards it.
type try struct {
	work      *work
	cancel    std.CancelFunc
	overdue   timer.Entry
	abandoned bool
	tryMeter
}

// The caller of each method below holds the execution's mutex, unless that says otherwise.

// queueTry begins a try once the host has room for it.
func (w *work) queueTry() {
	x := w.execution
	x.busy++
	w.queued = true
	granted := func() {
		x.mu.Lock()
		defer x.unlock()
		w.beginTry()
		x.advance()
	}
	if x.host.steps.Take(1, granted) == nil {
		w.beginTry()
	}
}

func (w *work) beginTry() {
	x, h := w.execution, w.execution.host
	if !w.queued || x.phase != live || h.rt.Killed.Load() {
		h.steps.Give(1)
		return
	}
	limit := w.call.settings.timeLimit
	ctx, cancel := std.WithTimeout(h.ctx.Public(), limit)
	if w.cancelled {
		cancel()
	}
	t := &try{work: w, cancel: cancel}
	w.queued, w.try = false, t
	x.trying++
	h.ctx.Timers().Set(&t.overdue, h.rt.Now().Add(limit).Add(overdueGrace), t)
	underWay := h.ctx.BeginWork()
	h.rt.Go(role, func() {
		defer underWay.Done()
		t.run(ctx)
	})
}

// run is the try's goroutine, and holds no lock.
func (t *try) run(ctx std.Context) {
	w := t.work
	x, h := w.execution, w.execution.host
	core.Enter(h.ctx)
	defer core.Leave()
	var o outcome
	core.Guard(func() {
		o = w.call.try(t.beginMeasure(ctx), h.rt, hex.EncodeToString([]byte(x.stepID(w.call))))
		o.recorded = recordError(o.err)
	}, func(panicked error) {
		if o.recorded != nil && errors.Is(ctx.Err(), std.DeadlineExceeded) && !o.recorded.GetTimeout() {
			o.recorded.Text = fmt.Appendf(nil, "%v: %s", w.overdueError(), o.recorded.GetText())
			o.recorded.Timeout = true
		}
		measure := t.endMeasure(ctx, &o, panicked)
		t.cancel()
		o.panicked = panicked
		if panicked != nil {
			h.ctx.Enqueue(func() { h.ctx.Report(panicked) })
		}
		h.rt.Yield()
		x.mu.Lock()
		defer x.unlock()
		t.keepMeasure(measure)
		t.returned(&o)
		x.advance()
	})
}

func (w *work) overdueError() error {
	return fmt.Errorf("%w: the step took more than %v", eventbus.ErrTimeout, w.call.settings.timeLimit)
}

// release gives the try's place back.
func (t *try) release() {
	w := t.work
	x := w.execution
	w.try = nil
	x.trying--
	x.busy--
	x.host.ctx.Timers().Clear(&t.overdue)
	x.host.steps.Give(1)
}

func (t *try) returned(o *outcome) {
	w := t.work
	x := w.execution
	if t.abandoned {
		w.abandoned--
	} else {
		t.release()
	}
	succeeded := o.recorded == nil && o.panicked == nil && o.misfit == nil
	switch {
	case w.decided || x.phase == closed:
	case succeeded: // however late, or it would be done once more
		if !t.abandoned {
			w.attempts++
		}
		w.decide(o.result, nil)
	case t.abandoned || x.phase != live: // it has been counted, or was cut short
	case o.panicked != nil:
		w.failForGood(recordText("%v", o.panicked))
	case o.misfit != nil:
		w.failForGood(recordText("%v", o.misfit))
	default:
		w.fail(o.recorded)
	}
}

// OnTimer gives up a try that has not returned. It takes the execution's mutex.
func (t *try) OnTimer(closed error) {
	w := t.work
	x := w.execution
	x.mu.Lock()
	defer x.unlock()
	if closed != nil || w.try != t {
		return
	}
	t.abandoned = true
	t.release()
	w.abandoned++
	cause := recordError(fmt.Errorf("%w, and has not returned", w.overdueError()))
	t.measureAbandoned(cause)
	switch {
	case w.decided || x.phase != live:
	case w.abandoned >= maxAbandoned && !w.isLastTry():
		w.failForGood(recordText("%d tries have exceeded the TimeLimit of %v, and have not returned", maxAbandoned, w.call.settings.timeLimit))
	default:
		w.fail(cause)
	}
	x.advance()
}

func (w *work) isLastTry() bool {
	tries := w.call.settings.tries
	return w.cancelled || tries > 0 && int(w.attempts)+1 >= tries
}

// fail counts a try that has failed, and makes its error the result or has another follow.
func (w *work) fail(cause *storev1.Error) {
	isLast := w.isLastTry()
	w.attempts++
	switch {
	case cause.Code != nil:
		w.decide(encoded{}, cause)
	case w.cancelled:
		w.decide(encoded{}, asCancelled(cause, w.execution.cancellation))
	case isLast:
		w.decide(encoded{}, cause)
	default:
		w.until = time.Now().Add(delivery.AfterFailure.Pause(int(w.attempts))).UnixNano()
		w.noteFailure(cause)
		w.setTimer()
	}
}

// asCancelled returns the error of a try that the run's cancellation has ended.
func asCancelled(own, cancellation *storev1.Error) *storev1.Error {
	if string(own.GetText()) == std.Canceled.Error() {
		return cancellation
	}
	own.Cancelled = true
	return own
}

// failForGood counts a try after which the run is parked.
func (w *work) failForGood(cause *storev1.Error) {
	w.attempts++
	w.until = 0
	w.noteFailure(cause)
	w.execution.park(w.call.name(), cause)
}
