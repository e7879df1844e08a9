package entity

import (
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Stored sends and reminders become calls here. Package delivery finds them, and is told how each has ended.

// errSkipped ends a stored call that has had no turn, and stays stored.
var errSkipped = errors.New("the delivery was put off")

// storedCall is what a call has if it is a send or a reminder that is stored, or about to be. A volatile entity's
// reminder has one too, for its name.
type storedCall struct {
	item     *delivery.Item   // nil until the call is offered
	id       string           // a send's item in its inbox, or a reminder's ID; a reminder's turn fills it in
	message  *storev1.Message // of a send that is about to be stored
	turnID   string
	replyTo  *storev1.ReplyTo // nil unless a workflow waits for the send
	attempts uint32           // that have failed before
	// Of those attempts, how many did not reach the handler, and how many ran out of time.
	unhandled, overruns uint32
	reminder            string // its name, if it is one
	next                int64  // the time of its schedule's following occurrence, if it is the first try of one
	deferred            bool   // it waits for room in the mailbox; guarded by the mutex of its host's pacer

	// Its turn and then its commit own these.
	failure *change.Failure // that the store has, or is about to
	outcome delivery.Outcome
	marked  bool    // the store has a mark of it
	fatal   bool    // the entity's residents keep ending the process, which is for its handler to deal with
	permit  *permit // nil unless it has run as a suspect
}

// deliveryTarget is a shard as its deliveries see it.
type deliveryTarget shard

func (t *deliveryTarget) Update(edit func()) { (*shard)(t).updateDeliveries(edit) }

// Delivers goes on with what an accepted request waits for, since a stop or a move waits for that request.
func (t *deliveryTarget) Delivers(awaited bool) bool {
	s := (*shard)(t)
	return s.delivers() || awaited && s.host != nil && (s.state() == owned || s.state() == draining)
}

func (t *deliveryTarget) TakesReminders() bool { return t.host.takesReminders() }

func (t *deliveryTarget) Offer(item *delivery.Item) (isNext bool) {
	s := (*shard)(t)
	e := s.entities[item.Key]
	isNext = e == nil || !e.busy && e.calls == int32(e.blocked)
	s.advance(s.push(e, s.callFor(item)))
	return isNext
}

// updateDeliveries calls edit under the mutex, and pumps them.
func (s *shard) updateDeliveries(edit func()) {
	s.mu.Lock()
	defer s.unlockAndAnswer()
	edit()
	s.pump = true
}

// deliveryEnded's caller holds the mutex.
func (s *shard) deliveryEnded(c *call) {
	d := c.stored
	d.permit.release(s.kind.timers)
	if c.op == opDeliver && d.outcome.IsVoid() {
		s.waitAnew(c.entity)
	}
	s.deliveries.Ended(d.item, d.outcome)
	s.pump = true
}

func (s *shard) callFor(item *delivery.Item) *call {
	c := &call{op: opRemind, to: noTarget, key: item.Key, shard: s, stored: &storedCall{item: item}}
	if !item.IsReminder() {
		c.op = opDeliver
		c.stored.id = item.ID
		c.stored.turnID = records.StampOf(item.ID)
		c.stored.attempts = item.Message.GetAttempts()
		c.fromMessage(item.Message.GetMethod(), item.Message)
	}
	return c
}

// judge notes how the turn of a call that was stored has ended. It may run the methods of a handler's error.
func (c *call) judge() {
	if c.isStored() {
		c.stored.outcome = c.stored.outcomeOf(c.turn.err)
	}
}

func (d *storedCall) outcomeOf(err error) delivery.Outcome {
	switch {
	case err == nil:
		return delivery.Done
	case d.failure != nil && d.failure.Parked:
		return delivery.Parked
	case d.failure != nil:
		return delivery.Failed
	case matches(err, records.ErrNewer), d.id == "" && matches(err, ErrSchema): // the entity's record, for a reminder
		return delivery.Unreadable
	case err == errPutOff: //nolint:errorlint // it is not wrapped
		return delivery.PutOff
	case err == errSkipped || err == errHostGone: //nolint:errorlint // wrapped, it comes with the store's failure
		return delivery.Skipped
	}
	return delivery.StoreFailed
}

// takeDelivery reports whether a stored call is still to have its turn.
func (t *turn) takeDelivery() (bool, error) {
	t.host.dequeued()
	switch {
	case !t.mayDeliver():
		return false, errSkipped
	case t.call.op == opRemind:
		return t.takeReminder()
	}
	return t.takeSend()
}

// mayDeliver takes the shard's mutex.
func (t *turn) mayDeliver() bool {
	c, s := t.call, t.call.shard
	item := c.stored.item
	s.mu.Lock()
	defer s.mu.Unlock()
	c.stored.marked = item.Marked
	isServed := s.state() == owned || s.state() == draining && !s.route.drain.strict && !s.route.drain.busy[c.key]
	return (item.IsReminder() || s.deliveries.MayBegin(item)) && (item.Awaited || isServed && t.host.delivers())
}

// noteBegun lets another delivery start, now that this turn's handler is about to.
func (t *turn) noteBegun() {
	if c := t.call; c.isStored() {
		c.shard.updateDeliveries(func() { c.shard.deliveries.Begun(c.stored.item) })
	}
}

// takeSend has the turn remove the send from its inbox.
func (t *turn) takeSend() (bool, error) {
	d := t.call.stored
	if d.item.Err != nil {
		return false, d.item.Err
	}
	if d.attempts > 0 {
		if isThere, err := t.readFailedSend(); !isThere {
			return false, err
		}
	}
	if err := t.screen(records.TimeOf(d.id)); err != nil {
		return false, err
	}
	t.needEffects().stored.Delivered = &change.Delivered{Item: d.id, WasFailing: d.attempts > 0}
	return true, nil
}

// readFailedSend reports false if the send has been dropped since it was read. Its last try has been committed, so it
// waits for the key's earlier turns only if one of those may be the Drop.
func (t *turn) readFailedSend() (isThere bool, err error) {
	d, at, state := t.call.stored, t.call.location(), t.durable()
	ctx := t.host.ctx.Public()
	if state.resolved {
		err = t.sync(ctx)
		state.resolved = err != nil
	}
	var found []storage.Record
	if err == nil {
		found, err = t.host.kind.client.GetEach(ctx, at.Inbox(d.id), at.Stuck(false, d.id))
	}
	if err != nil {
		return false, fmt.Errorf("%w: %w", errSkipped, err)
	}
	d.noteFailures(found[1])
	return found[0].Found, nil
}

// takeReminder makes the call that of the entity's first reminder, and has the turn remove that.
func (t *turn) takeReminder() (bool, error) {
	c, d, state := t.call, t.call.stored, t.durable()
	r := records.FirstReminder(state.record.Reminders)
	try := records.NextTry(r)
	if state.err != nil || r == nil || c.stay != nil || try.Due > time.Now().UnixMicro() {
		return false, state.err
	}
	d.noteReminder(r, try)
	c.to = newTarget(c.shard.kind.kindID, r.GetMethod())
	if d.attempts > 0 {
		record, err := t.readCurrent(c.location().Stuck(false, d.id))
		if err != nil {
			return false, err
		}
		d.noteFailures(record)
	}
	if lacksNext(r) {
		return false, state.resumeSchedule(t, r)
	}
	if try.IsNew {
		var err error
		d.next, err = nextOccurrence(r, try.Due)
		if err != nil {
			return false, err
		}
	}
	if err := t.screen(uint64(try.Due) * uint64(time.Microsecond)); err != nil {
		return false, err
	}
	message := r.GetMessage()
	if message == nil {
		record, err := t.readBody(string(r.GetId()))
		if err != nil {
			return false, err
		}
		if message, err = records.DecodeMessage(record.Value); err != nil {
			return false, fmt.Errorf("%w: the body of the reminder cannot be read", ErrSchema)
		}
	}
	c.fromMessage(r.GetMethod(), message)
	state.editReminders(t).Take(d.reminder, d.next)
	return true, nil
}

// noteReminder fills in which try of a reminder the call is.
func (d *storedCall) noteReminder(r *storev1.Reminder, try records.Try) {
	if try.IsNew {
		d.id = records.OccurrenceID(r, try.Due)
	} else {
		d.id = records.FailedID(r)
		d.attempts = r.GetAttempts()
	}
	d.turnID = d.id
	d.reminder = string(r.GetName())
}

// noteFailures fills in what the delivery's Stuck record says of its earlier attempts.
func (d *storedCall) noteFailures(record storage.Record) {
	stuck, _ := records.DecodeStuck(record.Value) // it only describes the failures, so a damaged one stops nothing
	d.unhandled = min(stuck.GetUnhandled(), d.attempts)
	d.overruns = stuck.GetOverruns()
}
