package entity

import (
	std "context"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/entity/calendar"
	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

func (d *durableState) remind(t *turn, name string, when timing, c *call) error {
	record := &storev1.Reminder{Name: []byte(name), Method: c.to.method, Due: records.DueAt(when.at), Id: []byte(t.reminderID(name))}
	if when.schedule != nil {
		record.Schedule = when.schedule.String()
	}
	reminder := change.NewReminder(record, c.message("", nil))
	if err := t.needEffects().reserve(reminder.SizeApart()); err != nil {
		return err
	}
	reminders := d.editReminders(t)
	if reminders.Len() >= maxReminders && !reminders.Has(name) {
		return errTooManyReminders
	}
	reminders.Set(reminder)
	return nil
}

func (d *durableState) forget(t *turn, name string) { d.editReminders(t).Forget(name) }

func (d *durableState) forgetAll(t *turn) { d.editReminders(t).ForgetAll() }

func (d *durableState) editReminders(t *turn) *change.Reminders {
	x := &t.needEffects().stored
	if x.Reminders == nil {
		x.Reminders = change.EditReminders(d.record)
	}
	return x.Reminders
}

// A host may be unable to read a stored schedule, as when it lacks the zone. The occurrence that is due then fails
// without its handler, and the next is due at records.Never. So the entity's other reminders go on. The first retry
// on a host that can read the schedule puts that occurrence back as it was.

// lacksNext reports whether a reminder is such a schedule.
func lacksNext(r *storev1.Reminder) bool { return records.Repeats(r) && r.GetDue() == records.Never }

// nextOccurrence returns when a schedule comes next, after its occurrence at last.
func nextOccurrence(r *storev1.Reminder, last int64) (int64, error) {
	schedule, err := calendar.Parse(r.GetSchedule())
	if err != nil {
		return records.Never, fmt.Errorf("%w: this host cannot read %w", ErrSchema, err)
	}
	return records.DueAt(schedule.Next(time.UnixMicro(last), time.Now())), nil
}

// resumeSchedule is the turn of such a retry.
func (d *durableState) resumeSchedule(t *turn, r *storev1.Reminder) error {
	_, err := nextOccurrence(r, r.GetFailed())
	if err == nil {
		d.editReminders(t).Resume(string(r.GetName()), r.GetFailed())
	}
	return err
}

// removeLostReminders has a turn that overwrites a damaged record remove what the store has of its reminders. Only
// the record said when the first was due, so the shard's whole index is read.
func (t *turn) removeLostReminders(ctx std.Context) error {
	at := t.call.location()
	var lost []storage.Entry
	for _, within := range []storage.Range{at.Shard.All(storage.Due), at.All(storage.Bodies), at.All(storage.Stuck)} {
		for entry, err := range t.host.kind.client.Range(ctx, within) {
			if err != nil {
				return err
			}
			if belongsToReminder(entry.Key, at.Key) {
				lost = append(lost, storage.Entry{Key: entry.Key})
			}
		}
	}
	return t.whileOpen(func() error {
		t.needEffects().stored.Purged = lost
		return nil
	})
}

// belongsToReminder is given a record of the entity's, or any entry of its shard's index of reminders.
func belongsToReminder(record storage.Key, key string) bool {
	switch record.Table {
	case storage.Due:
		return records.ParseDue(record.ID).Key == key
	case storage.Stuck:
		return records.SenderOf(records.StuckItem(record)) == ""
	default:
		return true
	}
}
