package change

import (
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

// A send or a reminder whose last turn failed has one Stuck record: failing, or parked. A send that is failing stays in
// its inbox, and one that is parked moves into that record. A reminder stays in its entity's either way.
// A schedule has at most one such record, that of its latest occurrence to fail.

// Failure is the turn of a send or a reminder that has failed.
type Failure struct {
	// Item is that of the send, or the ID of the reminder.
	Item   string
	Parked bool
	// Stuck describes it. Its Attempts include this one.
	Stuck *storev1.Stuck
	// Message is the send. RetryAt is when the reminder is next due.
	Message *storev1.Message
	RetryAt int64
	// Next is the time of a schedule's following occurrence, if this was the first try of one. It is records.Never if
	// the schedule could not be read.
	Next int64
}

// Resolution is a Retry or a Drop of a stuck send or reminder.
type Resolution struct {
	// Item is that of the send, or the ID of a reminder that the entity has.
	Item   string
	Drop   bool
	Parked bool
	// Stuck is its record, which a Retry needs if it is parked.
	Stuck *storev1.Stuck
	// Message is the send, if that could be read. RetryAt is when the reminder is next due.
	Message *storev1.Message
	RetryAt int64
	// Next is the time of a schedule's following occurrence, if a Drop has had to find that out.
	Next int64
}

func isReminder(item string) bool { return records.SenderOf(item) == "" }

func (b *builder) recordFailure(f *Failure) {
	if f == nil {
		return
	}
	stuck := proto.CloneOf(f.Stuck)
	if stuck.GetAttempts() > 1 {
		b.removeStuck(false, f.Item)
	}
	if isReminder(f.Item) {
		b.updateReminder(stuck.GetReminder(), func(r *storev1.Reminder) {
			if f.Next != 0 {
				b.failOccurrence(r, f.Next)
			}
			r.Attempts = stuck.GetAttempts()
			r.Parked = f.Parked
			setRetry(r, f.RetryAt)
		})
		b.putStuck(f.Parked, f.Item, stuck)
		return
	}
	message := proto.CloneOf(f.Message)
	message.Attempts = stuck.GetAttempts()
	if f.Parked {
		stuck.Message = message
		b.remove(b.at.Inbox(f.Item))
	} else {
		b.put(b.at.Inbox(f.Item), message)
	}
	b.putStuck(f.Parked, f.Item, stuck)
}

// failOccurrence makes a schedule's next occurrence its failed one, in place of any that it had.
func (b *builder) failOccurrence(r *storev1.Reminder, next int64) {
	if r.GetAttempts() > 0 {
		b.removeStuck(r.GetParked(), records.FailedID(r))
	}
	r.Failed, r.Due = r.GetDue(), next
}

func setRetry(r *storev1.Reminder, at int64) {
	if records.Repeats(r) {
		r.Retry = at
	} else {
		r.Due = at
	}
}

func (b *builder) resolve(r *Resolution) {
	switch {
	case r == nil:
	case r.Drop && isReminder(r.Item):
		b.dropReminder(r)
	case r.Drop:
		b.dropSend(r)
	default:
		b.retry(r)
	}
}

func (b *builder) dropReminder(r *Resolution) {
	name := string(b.Entity.Reminder(r.Item).GetName())
	edit := EditReminders(b.Entity)
	if r.Next != 0 {
		edit.Resume(name, r.Next)
	} else {
		edit.Take(name, 0)
	}
	b.editReminders(edit)
}

// dropSend also frees the send's ID, since a failure is not remembered.
func (b *builder) dropSend(r *Resolution) {
	b.removeStuck(r.Parked, r.Item)
	if !r.Parked {
		b.remove(b.at.Inbox(r.Item))
	}
	if id := r.Message.GetId(); len(id) > 0 {
		b.remove(b.at.Sent(r.Message.GetMethod(), string(id)))
	}
}

// retry has nothing to write for a send that is only failing, whose pause is kept in memory.
func (b *builder) retry(r *Resolution) {
	if r.Parked {
		stuck := proto.CloneOf(r.Stuck)
		stuck.Message = nil
		stuck.Overruns = 0
		b.removeStuck(true, r.Item)
		b.putStuck(false, r.Item, stuck)
	}
	switch {
	case isReminder(r.Item):
		b.updateReminder(b.Entity.Reminder(r.Item).GetName(), func(reminder *storev1.Reminder) {
			setRetry(reminder, r.RetryAt)
			reminder.Parked = false
		})
	case r.Parked:
		b.put(b.at.Inbox(r.Item), r.Message)
	}
}

func (b *builder) putStuck(parked bool, item string, stuck *storev1.Stuck) {
	b.put(b.at.Stuck(parked, item), stuck)
	b.count(parked, 1)
}

func (b *builder) removeStuck(parked bool, item string) {
	b.remove(b.at.Stuck(parked, item))
	b.count(parked, -1)
}

func (b *builder) count(parked bool, n int32) {
	if parked {
		b.Parked += n
	} else {
		b.Failing += n
	}
}
