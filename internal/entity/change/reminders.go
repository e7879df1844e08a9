package change

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// maxInline is the largest message that is kept in its entity's record, so that the record stays under storage.MaxValue.
const maxInline = 64

// Reminder is one that is about to be set.
type Reminder struct {
	record *storev1.Reminder
	apart  []byte // its message, if that is a record of its own
}

// NewReminder takes over both its arguments.
func NewReminder(record *storev1.Reminder, message *storev1.Message) Reminder {
	message.Method = "" // the record has it
	if proto.Size(message) > maxInline {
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

// Set replaces the reminder of the same name, if there is one.
func (e *Reminders) Set(r Reminder) {
	e.Forget(string(r.record.GetName()))
	e.all = append(e.all, r.record)
	e.added[r.record] = r.apart
}

// Forget removes the reminder of that name, if there is one.
func (e *Reminders) Forget(name string) {
	at := slices.IndexFunc(e.all, func(r *storev1.Reminder) bool { return string(r.GetName()) == name })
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
		if r.GetMessage() == nil {
			b.remove(b.at.Body(string(r.GetId())))
		}
		if r.GetAttempts() > 0 {
			b.removeStuck(r.GetParked(), string(r.GetId()))
		}
	}
	for _, r := range e.all {
		if apart := e.added[r]; apart != nil {
			b.Writes = append(b.Writes, storage.Put(b.at.Body(string(r.GetId())), apart))
		}
	}
	b.setReminders(e.all)
}

// Reminder returns the entity's reminder with that ID, or nil.
func (e Entity) Reminder(id string) *storev1.Reminder {
	for _, r := range e.Reminders {
		if string(r.GetId()) == id {
			return r
		}
	}
	return nil
}

// updateReminder replaces the reminder with that ID by a copy that update has changed.
func (b *builder) updateReminder(id string, update func(*storev1.Reminder)) {
	reminders := slices.Clone(b.Entity.Reminders)
	at := slices.Index(reminders, b.Entity.Reminder(id))
	reminders[at] = proto.CloneOf(reminders[at])
	update(reminders[at])
	b.setReminders(reminders)
}
