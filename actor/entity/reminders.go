package entity

import (
	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/store/records"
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
