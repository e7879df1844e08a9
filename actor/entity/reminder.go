package entity

import (
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	maxReminders    = 1000
	maxReminderName = 200
	// maxInline is the largest message that is kept in its entity's record, so that that stays under storage.MaxValue.
	maxInline = 64
	// never is when an entity with no reminder is due.
	never = math.MaxInt64
)

var errTooManyReminders = fmt.Errorf("%w: an entity may have %d reminders", eventbus.ErrFull, maxReminders)

// reminderChanges are what a turn has done to a durable entity's reminders.
type reminderChanges struct {
	all     []*storev1.Reminder
	removed []*storev1.Reminder          // of those that it began with
	added   map[*storev1.Reminder][]byte // with the message, if that is a record of its own
}

// firstDue is in microseconds since 1970.
func firstDue(reminders []*storev1.Reminder) int64 {
	if first := firstReminder(reminders); first != nil {
		return first.GetDue()
	}
	return never
}

func firstReminder(reminders []*storev1.Reminder) (first *storev1.Reminder) {
	for _, r := range reminders {
		if !r.GetParked() && (first == nil || r.GetDue() < first.GetDue()) {
			first = r
		}
	}
	return first
}

// dueAt rounds up, so that no reminder is early.
func dueAt(at time.Time) int64 {
	switch seconds := at.Unix(); {
	case seconds < 0:
		return 0
	case seconds > never/2_000_000:
		return never - 1
	}
	return at.Add(time.Microsecond - 1).UnixMicro()
}

func (t *turn) remind(to *target, name string, at time.Time, body value) error {
	return t.change(func() error {
		k := t.host.kind
		switch {
		case to.kind != k.kindID:
			return fmt.Errorf("the turn is of the kind %q, and an entity can remind only itself", k.name)
		case name == "" || len(name) > maxReminderName:
			return fmt.Errorf("the name of a reminder must have 1 to %d bytes, not %d", maxReminderName, len(name))
		}
		c := &call{op: opRemind, to: to, key: t.entity.key, body: body, shard: t.call.shard}
		if k.volatile {
			c.op, c.stored = opSend, &delivery{reminder: name}
			return t.entity.memory.remind(k, name, at, c)
		}
		return t.addReminder(&storev1.Reminder{Name: []byte(name), Method: to.method, Due: dueAt(at), Id: []byte(t.reminderID(name))}, c.message(""))
	})
}

// The caller of each of the turn's methods below holds its mutex, or the handler has not been called.

func (t *turn) addReminder(r *storev1.Reminder, m *storev1.Message) error {
	m.Method = ""
	var apart []byte
	if proto.Size(m) <= maxInline {
		r.Message = m
	} else {
		apart = records.Encode(m)
	}
	if err := t.needEffects().reserve(len(apart)); err != nil {
		return err
	}
	t.forget(string(r.GetName()))
	changes := t.changeReminders()
	if len(changes.all) >= maxReminders {
		return errTooManyReminders
	}
	changes.all, changes.added[r] = append(changes.all, r), apart
	return nil
}

func (t *turn) reminders() []*storev1.Reminder {
	if t.effects != nil && t.effects.reminders != nil {
		return t.effects.reminders.all
	}
	return t.entity.image.reminders
}

func (t *turn) changeReminders() *reminderChanges {
	x := t.needEffects()
	if x.reminders == nil {
		x.reminders = &reminderChanges{all: slices.Clone(t.entity.image.reminders), added: map[*storev1.Reminder][]byte{}}
	}
	return x.reminders
}

func (t *turn) forget(name string) {
	if k := t.host.kind; k.volatile {
		t.entity.memory.forget(k, name)
	} else if at := slices.IndexFunc(t.reminders(), func(r *storev1.Reminder) bool { return string(r.GetName()) == name }); at >= 0 {
		t.changeReminders().remove(at)
	}
}

func (t *turn) forgetAll() {
	if k := t.host.kind; k.volatile {
		t.entity.memory.forgetAll(k)
		return
	}
	for at := len(t.reminders()) - 1; at >= 0; at-- {
		t.changeReminders().remove(at)
	}
}

func (c *reminderChanges) remove(at int) {
	r := c.all[at]
	if _, isNew := c.added[r]; !isNew {
		c.removed = append(c.removed, r)
	}
	delete(c.added, r)
	c.all = slices.Delete(c.all, at, at+1)
}

// takeReminder makes the call that of the first reminder, and removes that. It reports false if none is due.
func (t *turn) takeReminder() (bool, error) {
	c, im := t.call, t.entity.image
	r := firstReminder(im.reminders)
	if im.err != nil || r == nil || r.GetDue() > time.Now().UnixMicro() {
		return false, im.err
	}
	d, m := c.stored, r.GetMessage()
	d.item, d.turnID, d.attempts, d.reminder = string(r.GetId()), string(r.GetId()), r.GetAttempts(), string(r.GetName())
	c.to = newTarget(c.shard.kind.kindID, r.GetMethod())
	if m == nil {
		record, err := t.readCurrent(c.shard.location(c.key).in(storage.Bodies, d.item))
		if err != nil {
			return false, err
		}
		if m = new(storev1.Message); decodeRecord(record.Value, m) != nil {
			return false, fmt.Errorf("%w: the body of the reminder cannot be read", ErrSchema)
		}
	}
	c.fromMessage(r.GetMethod(), m)
	t.forget(d.reminder)
	return true, nil
}

// readCurrent reads one of the entity's records, once its earlier turns have had their say.
func (t *turn) readCurrent(key storage.Key) (record storage.Record, err error) {
	ctx := t.host.ctx.Public()
	if err = t.sync(ctx); err == nil {
		record, err = t.host.kind.client.Get(ctx, key)
	}
	if err != nil {
		err = fmt.Errorf("%w: %w", errSkipped, err)
	}
	return record, err
}

// addReminders brings the image up to date, and adds the writes of the records that belong to its reminders.
func (m *commit) addReminders(changes *reminderChanges) {
	for _, r := range changes.removed {
		if r.GetMessage() == nil {
			m.remove(m.location.in(storage.Bodies, string(r.GetId())))
		}
		if r.GetAttempts() > 0 {
			m.removeStuck(r.GetParked(), string(r.GetId()))
		}
	}
	for _, r := range changes.all {
		if apart := changes.added[r]; apart != nil {
			m.Writes = append(m.Writes, storage.Put(m.location.in(storage.Bodies, string(r.GetId())), apart))
		}
	}
	m.turn.entity.image.reminders = changes.all
}

// edited returns a copy of reminders in which edit has changed the one at that index.
func edited(reminders []*storev1.Reminder, at int, edit func(*storev1.Reminder)) []*storev1.Reminder {
	reminders = slices.Clone(reminders)
	reminders[at] = proto.CloneOf(reminders[at])
	edit(reminders[at])
	return reminders
}

func indexOfReminder(reminders []*storev1.Reminder, id string) int {
	return slices.IndexFunc(reminders, func(r *storev1.Reminder) bool { return string(r.GetId()) == id })
}
