package entity

import (
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

const maxErrorText = 2 << 10

// matches is errors.Is for a turn's error, whose Is or Unwrap may panic, as those of a nil pointer do.
// The turn has returned by then, so nothing else would end it and free its key.
func matches(err, target error) bool {
	defer func() { _ = recover() }()
	return errors.Is(err, target)
}

// addFailure records that the turn of a stored send or reminder has failed, so that it is tried again or parked.
func (m *commit) addFailure() {
	t, c, d := m.turn, m.turn.call, m.turn.call.stored
	if matches(t.err, errSkipped) {
		return
	}
	if d.item == "" || matches(t.err, errNewer) && d.err != nil {
		t.host.kind.warn("a record that cannot be read holds up a send or reminder", "key", c.key, "error", t.err)
		return
	}
	failure, isFailure := t.err.(*eventbus.Failure) //nolint:errorlint // one that is wrapped is another entity's refusal
	d.recorded, d.parked = true, isFailure || isPanic(t.err) || d.err != nil || t.handler == nil && matches(t.err, ErrIDReused)
	text := fmt.Sprint(t.err) // which survives a nil pointer
	stuck := &storev1.Stuck{Method: c.to.method, Attempts: d.attempts + 1, Reminder: []byte(d.reminder), Schema: matches(t.err, ErrSchema)}
	if failure != nil {
		text, stuck.Code = failure.Message, new(int64(failure.Code))
	}
	stuck.Error = []byte(text[:min(len(text), maxErrorText)])

	inbox := m.location.in(storage.Inboxes, d.item)
	if c.op == opRemind {
		m.failReminder()
	} else if d.parked {
		d.message.Attempts, stuck.Message = stuck.GetAttempts(), d.message
		m.remove(inbox)
	} else {
		d.message.Attempts = stuck.GetAttempts()
		m.put(inbox, d.message)
	}
	if d.attempts > 0 {
		m.removeStuck(false, d.item) // a later write of the same record wins
	}
	m.put(m.location.stuck(d.parked, d.item), stuck)
	m.count(d.parked, 1)
	m.logFailure()
}

func (m *commit) failReminder() {
	d, im := m.turn.call.stored, m.turn.entity.image
	im.reminders = edited(im.reminders, indexOfReminder(im.reminders, d.item), func(r *storev1.Reminder) {
		r.Attempts, r.Parked = d.attempts+1, d.parked
		r.Due = dueAt(time.Now().Add(backOff(r.GetAttempts(), longestPause)))
	})
	m.addEntity()
}

// logFailure logs each delivery that is parked, and its first failure. Later ones are logged only now and then.
func (m *commit) logFailure() {
	t, c, d := m.turn, m.turn.call, m.turn.call.stored
	args := []any{"method", c.to.method, "key", c.key, "attempts", d.attempts + 1, "error", t.err}
	if d.reminder != "" {
		args = append(args, "reminder", d.reminder)
	}
	const failing = "a send or reminder failed, and will be tried again"
	log := t.host.ctx.Logger().With("kind", m.location.kind)
	switch {
	case d.parked:
		log.Error("a send or reminder failed, and is parked", args...)
	case d.attempts == 0:
		log.Warn(failing, args...)
	default:
		t.host.kind.warn(failing, args...)
	}
}

func (m *commit) removeStuck(parked bool, item string) {
	m.remove(m.location.stuck(parked, item))
	m.count(parked, -1)
}

func (m *commit) count(parked bool, n int32) {
	if parked {
		m.parked += n
	} else {
		m.failing += n
	}
}
