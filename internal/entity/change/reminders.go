package change

import (
	"bytes"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// These keep an entity's record under storage.MaxValue, with the largest state and the most reminders.
const (
	// maxInline is the largest message that is kept in the record.
	maxInline = 64
	// MaxNameAndSchedule is how many bytes a reminder has for those two. Its message is kept only in what they leave.
	MaxNameAndSchedule = 290
)

// Reminder is one that is about to be set.
type Reminder struct {
	record *storev1.Reminder
	apart  []byte // its message, if that is to be written as a record of its own
}

// NewReminder takes over both its arguments.
func NewReminder(record *storev1.Reminder, message *storev1.Message) Reminder {
	message.Method = "" // the record has it
	const framing = 2
	left := MaxNameAndSchedule - len(record.GetName()) - len(record.GetSchedule()) - framing
	if proto.Size(message) > min(maxInline, left) {
		return Reminder{record, records.Encode(message)}
	}
	record.Message = message
	return Reminder{record: record}
}

// SizeApart returns how many bytes it stores outside its entity's record.
func (r Reminder) SizeApart() int { return len(r.apart) }

// Reminders are an entity's, as a turn edits them.
type Reminders struct {
	all     []*storev1.Reminder
	removed []*storev1.Reminder          // of those that the turn began with
	added   map[*storev1.Reminder][]byte // with each one's apart
}

// EditReminders begins with those of an entity.
func EditReminders(of Entity) *Reminders {
	return &Reminders{all: slices.Clone(of.Reminders), added: map[*storev1.Reminder][]byte{}}
}

// Len returns how many there are now.
func (e *Reminders) Len() int { return len(e.all) }

// Has reports whether there is one of that name.
func (e *Reminders) Has(name string) bool { return indexOf(e.all, name) >= 0 }

// named returns nil if there is none.
func (e *Reminders) named(name string) *storev1.Reminder {
	at := indexOf(e.all, name)
	if at < 0 {
		return nil
	}
	return e.all[at]
}

func indexOf(reminders []*storev1.Reminder, name string) int {
	return slices.IndexFunc(reminders, func(r *storev1.Reminder) bool { return string(r.GetName()) == name })
}

// Set replaces the reminder of the same name, if there is one. If that has the same schedule and method, only its
// message is replaced.
func (e *Reminders) Set(r Reminder) {
	old := e.named(string(r.record.GetName()))
	if records.Repeats(old) && old.GetSchedule() == r.record.GetSchedule() && old.GetMethod() == r.record.GetMethod() {
		message := r.record.GetMessage()
		if message != nil && proto.Equal(message, old.GetMessage()) {
			return
		}
		r.record = proto.CloneOf(old)
		r.record.Message = message
	}
	e.put(r)
}

// Take removes what is about to have its turn: the reminder of that name or, if it has a schedule, one occurrence. next
// is the time of the following one, or zero if the turn is of the one that had failed. It precedes any Set.
func (e *Reminders) Take(name string, next int64) {
	r := e.named(name)
	if !records.Repeats(r) {
		e.Forget(name)
		return
	}
	r = proto.CloneOf(r)
	if next != 0 {
		r.Due = next
	} else {
		clearFailure(r)
	}
	e.put(Reminder{record: r})
}

// Resume removes a schedule's failed occurrence, and sets the time of its next. It precedes any Set.
func (e *Reminders) Resume(name string, next int64) {
	r := proto.CloneOf(e.named(name))
	clearFailure(r)
	r.Due = next
	e.put(Reminder{record: r})
}

func clearFailure(r *storev1.Reminder) { r.Attempts, r.Parked, r.Failed, r.Retry = 0, false, 0, 0 }

func (e *Reminders) put(r Reminder) {
	e.Forget(string(r.record.GetName()))
	e.all = append(e.all, r.record)
	e.added[r.record] = r.apart
}

// Forget removes the reminder of that name, if there is one.
func (e *Reminders) Forget(name string) {
	at := indexOf(e.all, name)
	if at >= 0 {
		e.removeAt(at)
	}
}

// ForgetAll removes them all.
func (e *Reminders) ForgetAll() {
	for len(e.all) > 0 {
		e.removeAt(len(e.all) - 1)
	}
}

func (e *Reminders) removeAt(at int) {
	r := e.all[at]
	if _, isNew := e.added[r]; !isNew {
		e.removed = append(e.removed, r)
	}
	delete(e.added, r)
	e.all = slices.Delete(e.all, at, at+1)
}

// editReminders also writes and removes the records that belong to them.
func (b *builder) editReminders(e *Reminders) {
	if e == nil || len(e.removed) == 0 && len(e.added) == 0 {
		return
	}
	for _, r := range e.removed {
		heir := e.named(string(r.GetName())) // a schedule that goes on keeps its body and its failure
		keepsBody := records.Repeats(heir) && heir.GetMessage() == nil && bytes.Equal(heir.GetId(), r.GetId())
		if r.GetMessage() == nil && !keepsBody {
			b.remove(b.at.Body(string(r.GetId())))
		}
		if r.GetAttempts() > 0 && heir.GetAttempts() == 0 {
			b.removeStuck(r.GetParked(), records.FailedID(r))
		}
	}
	for _, r := range e.all {
		if apart := e.added[r]; apart != nil {
			b.Writes = append(b.Writes, storage.Put(b.at.Body(string(r.GetId())), apart))
		}
	}
	b.setReminders(e.all)
}

// Reminder returns the entity's reminder whose failed turn has that ID, or nil.
func (e Entity) Reminder(id string) *storev1.Reminder {
	for _, r := range e.Reminders {
		if r.GetAttempts() > 0 && records.FailedID(r) == id {
			return r
		}
	}
	return nil
}

// updateReminder replaces the reminder of that name by a copy that update has changed.
func (b *builder) updateReminder(name []byte, update func(*storev1.Reminder)) {
	reminders := slices.Clone(b.Entity.Reminders)
	at := indexOf(reminders, string(name))
	reminders[at] = proto.CloneOf(reminders[at])
	update(reminders[at])
	b.setReminders(reminders)
}
