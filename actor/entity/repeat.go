package entity

import (
	std "context"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/entity/calendar"
	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/store/records"
)

// Repeat is [Method.Remind] for a reminder that comes at each time of a schedule, until it is replaced or forgotten or
// its entity is deleted.
//
// The schedule is five cron fields or a descriptor such as "@daily", in UTC unless it begins with a zone, as
// "CRON_TZ=Europe/Lisbon 0 9 * * *" does. Or it is an interval from now, such as "@every 90s". It and the name may have
// 290 bytes together. Setting the same name, method and schedule again changes only the body.
//
// Times that were missed come as one. Each occurrence has its own [Turn.ID]. One that fails is tried again or parked,
// as any reminder is, and the next still comes. A schedule keeps only the latest that has failed. On a host that lacks
// the schedule's zone, the occurrence that is due stays stuck until the key has a host that knows it.
//
// The first durable schedule raises the store's format. Repeat waits for that, and fails while a node of an older
// release is live.
func (m Method[S, Q, R]) Repeat(t *Turn[S], name, schedule string, body Q) error {
	to := m.target()
	if to.err != nil {
		return to.fail(false, to.err)
	}
	packed, err := pack(m.body, "body", body, !to.kind.volatile)
	if err == nil {
		err = t.inner().repeat(t, to, name, schedule, packed)
	}
	return to.fail(false, err)
}

// repeat checks all that it can before it raises the format, which cannot be undone.
func (t *turn) repeat(ctx std.Context, to *target, name, text string, body value) error {
	if err := t.ifMayChange(func() error { return t.checkReminder(to, name) }); err != nil {
		return err
	}
	size := len(name) + len(text)
	if size > change.MaxNameAndSchedule {
		return fmt.Errorf("a schedule and its name may have %d bytes together, not %d", change.MaxNameAndSchedule, size)
	}
	schedule, err := calendar.Parse(text)
	if err != nil {
		return err
	}
	now := time.Now()
	if !to.kind.volatile {
		if err := t.host.kind.client.RequireFormat(ctx, records.ScheduleFormat); err != nil {
			return err
		}
	}
	return t.remind(to, name, timing{at: schedule.Next(now, now), schedule: schedule}, body)
}
