package entity

import (
	"time"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

func (d *durableState) remind(t *turn, name string, at time.Time, c *call) error {
	record := &storev1.Reminder{Name: []byte(name), Method: c.to.method, Due: records.DueAt(at), Id: []byte(t.reminderID(name))}
	reminder := change.NewReminder(record, c.message("", nil))
	if err := t.needEffects().reserve(reminder.SizeApart()); err != nil {
		return err
	}
	reminders := d.editReminders(t)
	reminders.Forget(name)
	if reminders.Len() >= maxReminders {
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
