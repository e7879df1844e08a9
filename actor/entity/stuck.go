package entity

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

var errNotStuck = fmt.Errorf("%w: it has been delivered, dropped or replaced", eventbus.ErrGone)

// Delivery is a send or a reminder whose last turn failed.
type Delivery struct {
	// Key and Method are those that it is for. Reminder is its name, or empty for a send.
	Key, Method, Reminder string
	// Attempts is how many runs of its handler have failed. It is 0 while it waits for a host that can handle it.
	Attempts int
	// Parked says that it waits for Retry or Drop. Otherwise it is tried again by itself.
	Parked bool
	// Err has the text of the last error. It is an *eventbus.Failure, or matches ErrSchema, if that did.
	Err error

	kind kindID
	item string
}

// Stuck yields the kind's sends and reminders that are failing or parked, in no order. It needs no host.
// An error is the last that it yields.
func (k Kind[S]) Stuck(ctx std.Context) iter.Seq2[Delivery, error] {
	return func(yield func(Delivery, error) bool) {
		client, err := k.id.storeToList(ctx)
		if client != nil {
			for entry, failure := range client.Records(ctx, storage.Stuck, k.id.name) {
				err = failure
				if err != nil {
					break
				}
				d := k.id.deliveryOf(entry)
				d.noteListed(ctx)
				if !yield(d, nil) {
					break
				}
			}
		}
		if err != nil {
			yield(Delivery{}, k.id.describe(err))
		}
	}
}

func (id kindID) deliveryOf(entry storage.Entry) Delivery {
	stuck, err := records.DecodeStuck(entry.Value)
	d := Delivery{
		Key:      entry.Key.ID,
		Method:   stuck.GetMethod(),
		Reminder: string(stuck.GetReminder()),
		Attempts: int(stuck.GetAttempts() - stuck.GetUnhandled()),
		Parked:   records.IsParked(entry.Key),
		kind:     id,
		item:     records.StuckItem(entry.Key),
	}
	text := string(stuck.GetError())
	switch {
	case err != nil:
		d.Err = err
	case stuck.Code != nil:
		d.Err = &eventbus.Failure{Code: int(stuck.GetCode()), Message: text}
	case stuck.GetSchema():
		d.Err = &storedError{text, ErrSchema}
	default:
		d.Err = &storedError{text, nil}
	}
	return d
}

type storedError struct {
	text  string
	cause error
}

func (e *storedError) Error() string { return e.text }
func (e *storedError) Unwrap() error { return e.cause }

// Retry has the delivery tried again now, and returns once that is stored. It needs a host. It fails with
// eventbus.ErrGone if the delivery is no longer stuck.
func (d Delivery) Retry(ctx std.Context) error { return d.resolve(ctx, opRetry) }

// Drop removes the delivery for good, without a turn of its handler. If it is an occurrence of a schedule, the
// schedule goes on. It fails as Retry does, and with [ErrSchema] while the host cannot read that schedule.
func (d Delivery) Drop(ctx std.Context) error { return d.resolve(ctx, opDrop) }

func (d Delivery) resolve(ctx std.Context, op operation) error {
	if d.item == "" {
		return errors.New("entity: the Delivery did not come from Stuck")
	}
	c := &call{op: op, body: value{data: []byte(d.item), encoding: codec.JSON}}
	return c.request(ctx, &target{kind: d.kind, method: d.Method, address: d.kind.name + "." + d.Method}, d.Key)
}

// resolveStuck is the turn of a Retry or a Drop. It holds the key, so no turn of the delivery is under way.
func (t *turn) resolveStuck() error {
	c := t.call
	if !c.race.Begin() {
		return errSenderGone
	}
	r := &change.Resolution{Item: string(c.body.data), Drop: c.op == opDrop}
	t.needEffects().stored.Resolved = r
	if records.SenderOf(r.Item) == "" {
		return t.findStuckReminder(r)
	}
	return t.findStuckSend(r)
}

// findStuckSend fills in what the store has of the send.
func (t *turn) findStuckSend(r *change.Resolution) error {
	at := t.call.location()
	record, err := t.readCurrent(at.Stuck(true, r.Item))
	r.Parked = record.Found
	if !r.Parked && err == nil {
		record, err = t.readCurrent(at.Stuck(false, r.Item))
	}
	if err != nil || !record.Found {
		return cmp.Or(err, errNotStuck)
	}
	r.Stuck, err = records.DecodeStuck(record.Value)
	r.Message = r.Stuck.GetMessage()
	if r.Parked && !r.Drop && (err != nil || r.Message.GetFormat() == 0) {
		return fmt.Errorf("%w: the send is damaged, and can only be dropped", ErrSchema)
	}
	if r.Drop && r.Message == nil {
		r.Message = t.readSend(r.Item)
	}
	if r.Drop {
		t.answerDropped(r.Message, "the call was stuck, and has been dropped")
	}
	return nil
}

// readSend returns nil if the send cannot be read. The receipt of its ID then expires by itself.
func (t *turn) readSend(item string) *storev1.Message {
	record, _ := t.readCurrent(t.call.location().Inbox(item)) // an empty record is no message
	message, err := records.DecodeMessage(record.Value)
	if err != nil {
		return nil
	}
	return message
}

// findStuckReminder fills in what the entity and the store have of the reminder.
func (t *turn) findStuckReminder(r *change.Resolution) error {
	state := t.durable()
	reminder := state.record.Reminder(r.Item)
	if reminder == nil {
		return cmp.Or(state.err, errNotStuck)
	}
	r.Parked = reminder.GetParked()
	r.RetryAt = time.Now().UnixMicro()
	if r.Drop && lacksNext(reminder) {
		var err error
		r.Next, err = nextOccurrence(reminder, reminder.GetFailed())
		return err
	}
	if r.Drop || !r.Parked {
		return nil
	}
	record, err := t.readCurrent(t.call.location().Stuck(true, r.Item))
	r.Stuck, _ = records.DecodeStuck(record.Value) // it only describes the failure, so a damaged one stops nothing
	return err
}
