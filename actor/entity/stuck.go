package entity

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

var errNotStuck = fmt.Errorf("%w: it has been delivered, dropped or replaced", eventbus.ErrGone)

// Delivery is a send or a reminder whose last turn failed.
type Delivery struct {
	// Key and Method are those that it is for. Reminder is its name, or empty for a send.
	Key, Method, Reminder string
	// Attempts is how many turns have failed.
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
		err := k.id.eachPage(ctx, storage.Stuck, func(client *storeclient.Client, page []storage.Key) (bool, error) {
			for keys := range slices.Chunk(page, batchSize) {
				records, err := client.GetAll(ctx, keys)
				if err != nil {
					return false, err
				}
				for i, record := range records {
					if record.Found && !yield(k.id.deliveryOf(keys[i], record.Value), nil) {
						return false, nil
					}
				}
			}
			return true, nil
		})
		if err != nil {
			yield(Delivery{}, err)
		}
	}
}

func (id kindID) deliveryOf(key storage.Key, record []byte) Delivery {
	var stuck storev1.Stuck
	err := proto.Unmarshal(record, &stuck)
	d := Delivery{
		Key: key.ID, Method: stuck.GetMethod(), Reminder: string(stuck.GetReminder()), Attempts: int(stuck.GetAttempts()),
		Parked: isParked(key), kind: id, item: key.Item[len(parkedMark):],
	}
	text := string(stuck.GetError())
	switch {
	case err != nil:
		d.Err = fmt.Errorf("%w: it is damaged: %w", ErrSchema, err)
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

// Drop removes the delivery for good, without a turn of its handler. It fails as Retry does.
func (d Delivery) Drop(ctx std.Context) error { return d.resolve(ctx, opDrop) }

func (d Delivery) resolve(ctx std.Context, op operation) error {
	if d.item == "" {
		return errors.New("entity: the Delivery did not come from Stuck")
	}
	c := &call{op: op, body: value{data: []byte(d.item), encoding: codec.JSON}}
	err := c.open(ctx, &target{kind: d.kind, method: d.Method, address: d.kind.name + "." + d.Method}, d.Key, nil)
	if err == nil {
		err = c.ask(ctx)
	}
	if err != nil {
		return c.to.fail(false, err)
	}
	c.await(ctx)
	return c.err
}

// resolveStuck is the turn of a Retry or a Drop. It holds the key, so no turn of the delivery is under way.
func (t *turn) resolveStuck() error {
	c := t.call
	if !c.begin() {
		return errSenderGone
	}
	item := string(c.body.data)
	if senderOf(item) == "" {
		return t.resolveReminder(item)
	}
	at, x := c.shard.location(c.key), t.needEffects()
	record, err := t.readCurrent(at.stuck(true, item))
	parked := record.Found
	if !parked && err == nil {
		record, err = t.readCurrent(at.stuck(false, item))
	}
	var stuck storev1.Stuck
	if err != nil || !record.Found {
		return cmp.Or(err, errNotStuck)
	}
	damaged := proto.Unmarshal(record.Value, &stuck) != nil
	switch {
	case c.op == opDrop && parked:
		x.writes, x.parked = []storage.Write{storage.Delete(at.stuck(true, item))}, -1
	case c.op == opDrop:
		x.writes, x.failing = []storage.Write{storage.Delete(at.stuck(false, item)), storage.Delete(at.in(storage.Inboxes, item))}, -1
	case parked && (damaged || stuck.GetMessage().GetFormat() == 0):
		return fmt.Errorf("%w: the send is damaged, and can only be dropped", ErrSchema)
	case parked:
		message := records.Encode(stuck.GetMessage())
		stuck.Message, x.parked, x.failing = nil, -1, 1
		x.writes = []storage.Write{
			storage.Delete(at.stuck(true, item)), storage.Put(at.stuck(false, item), records.Encode(&stuck)),
			storage.Put(at.in(storage.Inboxes, item), message),
		}
	}
	if c.op == opDrop {
		x.writes = append(x.writes, t.forgetSentID(&stuck, item)...)
	}
	x.unblocks = senderOf(item)
	return nil
}

// forgetSentID frees the ID of a send that is dropped, since a failure is not remembered.
func (t *turn) forgetSentID(stuck *storev1.Stuck, item string) []storage.Write {
	at, m := t.call.shard.location(t.call.key), stuck.GetMessage()
	if m == nil {
		record, err := t.readCurrent(at.in(storage.Inboxes, item))
		if m = new(storev1.Message); err != nil || decodeRecord(record.Value, m) != nil {
			return nil // it expires by itself
		}
	}
	if len(m.GetId()) == 0 {
		return nil
	}
	return []storage.Write{storage.Delete(at.receipt(sentMark, m.GetMethod(), string(m.GetId())))}
}

func (t *turn) resolveReminder(id string) error {
	c, im := t.call, t.entity.image
	index := indexOfReminder(im.reminders, id)
	if index < 0 {
		return cmp.Or(im.err, errNotStuck)
	}
	if c.op == opDrop {
		t.changeReminders().remove(index)
		return nil
	}
	at, x := c.shard.location(c.key), t.needEffects()
	if im.reminders[index].GetParked() {
		record, err := t.readCurrent(at.stuck(true, id))
		if err != nil {
			return err
		}
		x.writes = []storage.Write{storage.Delete(at.stuck(true, id)), storage.Put(at.stuck(false, id), record.Value)}
		x.parked, x.failing = -1, 1
	}
	t.changeReminders().all = edited(im.reminders, index, func(r *storev1.Reminder) { r.Due, r.Parked = time.Now().UnixMicro(), false })
	return nil
}

// unblock has a key's inbox read again, with the sends of a sender that was held. It takes the mutex.
func (s *shard) unblock(key, sender string) {
	s.mu.Lock()
	defer s.unlockAndAnswer()
	in := s.inboxOf(key)
	delete(in.held, sender)
	in.wake()
	s.pump()
}
