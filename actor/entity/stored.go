package entity

import (
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
)

// Stored sends and reminders become calls here. Package delivery finds them, and is told how each has ended.

// errSkipped ends a stored call that has had no turn, and stays stored.
var errSkipped = errors.New("the delivery was put off")

// storedCall is what a call has if it is a send or a reminder that is stored, or about to be. A volatile entity's
// reminder has one too, for its name.
type storedCall struct {
	item     *delivery.Item // nil until the call is offered
	id       string         // a send's item in its inbox, or a reminder's ID; a reminder's turn fills it in
	turnID   string
	attempts uint32 // that have failed before
	// Of those attempts, how many did not reach the handler, and how many ran out of time.
	unhandled, overruns uint32
	reminder            string // its name, if it is one
	deferred            bool   // it waits for room in the mailbox; guarded by the mutex of its host's pacer

	failure *change.Failure // that the store has, or is about to; its turn and then its commit own this
}

// deliveryTarget is a shard as its deliveries see it. Each method takes the shard's mutex.
type deliveryTarget shard

func (t *deliveryTarget) Delivers() (epoch uint64, ok bool) {
	s := (*shard)(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.epoch(), s.delivers()
}

func (t *deliveryTarget) Offer(epoch uint64, items []*delivery.Item) bool {
	s := (*shard)(t)
	calls := make([]*call, len(items))
	for i, item := range items {
		calls[i] = s.callFor(item)
	}
	s.mu.Lock()
	defer s.unlockAndAnswer()
	if !s.delivers() || s.epoch() != epoch {
		return false
	}
	for _, c := range calls {
		s.advance(s.push(s.entities[c.key], c))
	}
	return true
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

// outcome says how a stored call's turn, or its commit, has ended.
func (c *call) outcome() delivery.Outcome {
	d, err := c.stored, c.turn.err
	switch {
	case err == nil:
		return delivery.Done
	case d.failure != nil && d.failure.Parked:
		return delivery.Parked
	case d.failure != nil:
		return delivery.Failed
	case matches(err, records.ErrNewer), d.id == "" && matches(err, ErrSchema): // the entity's record, for a reminder
		return delivery.Unreadable
	case err == errSkipped || err == errHostGone: //nolint:errorlint // wrapped, it comes with the store's failure
		return delivery.Skipped
	}
	return delivery.StoreFailed
}

// takeDelivery reports whether a stored call is still to have its turn.
func (t *turn) takeDelivery() (bool, error) {
	t.host.dequeued()
	switch {
	case !t.host.delivers() || t.call.shard.state() != owned:
		return false, errSkipped
	case t.call.op == opRemind:
		return t.takeReminder()
	}
	return t.takeSend()
}

// takeSend has the turn remove the send from its inbox.
func (t *turn) takeSend() (bool, error) {
	c, d := t.call, t.call.stored
	switch admission := c.shard.deliveries.Admit(d.item); {
	case admission == delivery.CutShort:
		return false, errSkipped
	case admission == delivery.PassedOver:
		return false, nil
	case d.item.Err != nil:
		return false, d.item.Err
	}
	if d.attempts > 0 {
		record, err := t.readCurrent(c.location().Inbox(d.id))
		if !record.Found { // it has been dropped since it was read
			return false, err
		}
	}
	if err := t.readFailures(); err != nil {
		return false, err
	}
	t.needEffects().stored.Delivered = &change.Delivered{Item: d.id, WasFailing: d.attempts > 0}
	return true, nil
}

// takeReminder makes the call that of the entity's first reminder, and has the turn remove that.
func (t *turn) takeReminder() (bool, error) {
	c, d, state := t.call, t.call.stored, t.durable()
	r := records.FirstReminder(state.record.Reminders)
	if state.err != nil || r == nil || r.GetDue() > time.Now().UnixMicro() {
		return false, state.err
	}
	d.id = string(r.GetId())
	d.turnID = d.id
	d.attempts = r.GetAttempts()
	d.reminder = string(r.GetName())
	c.to = newTarget(c.shard.kind.kindID, r.GetMethod())
	if err := t.readFailures(); err != nil {
		return false, err
	}
	message := r.GetMessage()
	if message == nil {
		record, err := t.readCurrent(c.location().Body(d.id))
		if err != nil {
			return false, err
		}
		if message, err = records.DecodeMessage(record.Value); err != nil {
			return false, fmt.Errorf("%w: the body of the reminder cannot be read", ErrSchema)
		}
	}
	c.fromMessage(r.GetMethod(), message)
	state.forget(t, d.reminder)
	return true, nil
}

// readFailures fills in what the delivery's Stuck record says of its earlier attempts.
func (t *turn) readFailures() error {
	d := t.call.stored
	if d.attempts == 0 {
		return nil
	}
	record, err := t.readCurrent(t.call.location().Stuck(false, d.id))
	stuck, _ := records.DecodeStuck(record.Value) // it only describes the failures, so a damaged one stops nothing
	d.unhandled = min(stuck.GetUnhandled(), d.attempts)
	d.overruns = stuck.GetOverruns()
	return err
}
