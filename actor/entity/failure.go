package entity

import (
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	maxErrorText = 2 << 10
	// maxOverruns is how many of a delivery's turns may run out of time before it is parked.
	maxOverruns = 3
)

// matches is errors.Is for a turn's error, whose Is or Unwrap may panic, as those of a nil pointer do.
// The turn has returned by then, so nothing else would end it and free its key.
func matches(err, target error) bool {
	defer func() { _ = recover() }()
	return errors.Is(err, target)
}

// refusalIn is errors.As, with the same care. It returns nil if there is none.
func refusalIn(err error) *eventbus.Failure {
	defer func() { _ = recover() }()
	refusal, _ := errors.AsType[*eventbus.Failure](err)
	return refusal
}

// tryMethodsOf calls those of a turn's error, if the runtime will. One that calls runtime.Goexit does so here, where that
// fails the turn as a panic would, and not later, with the key held or on the store's notifier.
func (t *turn) tryMethodsOf(err error) {
	k := t.host.kind
	if t.call.op == opRequest && k.tracer == nil && k.metrics == nil {
		return
	}
	matches(err, errSkipped)
	_ = refusalIn(err)
	_ = fmt.Sprint(err)
}

// recordFailure returns what is to be stored of a send or reminder whose turn has failed, so that it is tried again
// or parked. It returns nil if the delivery is to stay as it is.
func (t *turn) recordFailure() *change.Failure {
	c, d := t.call, t.call.stored
	if matches(t.err, errSkipped) {
		return nil
	}
	if d.id == "" || matches(d.item.Err, records.ErrNewer) {
		t.host.kind.warn("a record that cannot be read holds up a send or reminder", "key", c.key, "error", t.err)
		return nil
	}
	refusal := refusalIn(t.err)
	isFatal := t.err == errFatal //nolint:errorlint // wrapped, it is a handler's
	// A retry that outlasted a purged ID would bring its entity back.
	isHopeless := isFatal || d.item.Err != nil || matches(t.err, ErrPurged) || t.handler == nil && matches(t.err, ErrIDReused)
	stuck := &storev1.Stuck{
		Method:    c.to.method,
		Attempts:  d.attempts + 1,
		Unhandled: d.unhandled,
		Overruns:  d.overruns,
		Reminder:  []byte(d.reminder),
		Schema:    matches(t.err, ErrSchema),
	}
	if t.handler == nil && !isFatal {
		stuck.Unhandled++
	} else if t.state.Load()&overdue != 0 {
		stuck.Overruns++
	}
	text := fmt.Sprint(t.err) // which survives a nil pointer
	if refusal != nil {
		text = refusal.Message
		stuck.Code = new(int64(refusal.Code))
	}
	stuck.Error = []byte(text[:min(len(text), maxErrorText)])
	failure := &change.Failure{
		Item:    d.id,
		Parked:  refusal != nil || isPanic(t.err) || isHopeless || stuck.GetOverruns() >= maxOverruns,
		Stuck:   stuck,
		Message: d.item.Message,
		Next:    d.next,
		RetryAt: records.DueAt(time.Now().Add(delivery.AfterFailure.Pause(int(stuck.GetAttempts())))),
	}
	t.logFailure(failure.Parked)
	return failure
}

// logFailure logs each delivery that is parked, and its first failure. Later ones are logged only now and then.
func (t *turn) logFailure(parked bool) {
	c, d := t.call, t.call.stored
	args := []any{"method", c.to.method, "key", c.key, "attempts", d.attempts + 1, "error", t.err}
	if d.reminder != "" {
		args = append(args, "reminder", d.reminder)
	}
	const failing = "a send or reminder failed, and will be tried again"
	log := t.host.ctx.Logger().With("kind", t.host.kind.name)
	switch {
	case parked:
		log.Error("a send or reminder failed, and is parked", args...)
	case d.attempts == 0:
		log.Warn(failing, args...)
	default:
		t.host.kind.warn(failing, args...)
	}
}
