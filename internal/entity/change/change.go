// Package change turns an entity's record, and what a turn has done, into the new record and the writes that store it.
// It has no lock, clock or store, so all that a turn writes can be read, and tested, here.
package change

import (
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Entity is what an entity's record holds. What it points to is replaced, and never changed.
type Entity struct {
	// State is nil until a turn has changed it, and after Delete.
	State     *storev1.State
	Reminders []*storev1.Reminder
}

// Effects are what one turn has done. The zero value is nothing.
type Effects struct {
	// State is the new one, if the turn changed it.
	State *storev1.State
	// Deleted removes the state, whatever State is.
	Deleted   bool
	Reminders *Reminders
	Sends     []Send
	// Handled is the receipt of the turn's call, if that has an ID.
	Handled *Receipt
	// Delivered is the stored send that the turn has handled.
	Delivered *Delivered
	// Resolved is set by the turn of a Retry or a Drop.
	Resolved *Resolution
	// Failed is set by the turn of a send or a reminder that has failed, and so has no other effect.
	Failed *Failure
	// Purged are the records that one step of a purge erases, or that belonged to a damaged record.
	Purged []storage.Entry
	// Writes are a workflow's, to its journal and its list of runs.
	Writes []storage.Write
}

// Receipt remembers a call that has an ID.
type Receipt struct {
	Key    storage.Key
	Record *storev1.Receipt
}

// Result is what a turn leaves.
type Result struct {
	Entity Entity
	// Writes are committed together. Of two to one key, the later counts.
	Writes []storage.Write
	// Failing and Parked are by how much the writes change the numbers of stuck deliveries.
	Failing, Parked int32
}

// Apply returns what the effects make of the entity at a location. It changes neither.
func Apply(at records.Location, old Entity, x *Effects) Result {
	b := builder{at: at, Result: Result{Entity: old}}
	b.removeDelivered(x.Delivered)
	b.resolve(x.Resolved)
	b.recordFailure(x.Failed)
	b.purge(x.Purged)
	b.addSends(x.Sends)
	b.editReminders(x.Reminders)
	b.setState(x)
	b.writeEntity(old)
	b.Writes = append(b.Writes, x.Writes...)
	if x.Handled != nil {
		b.Writes = append(b.Writes, records.PutReceipt(x.Handled.Key, x.Handled.Record))
	}
	return b.Result
}

// builder has a method for each step of Apply.
type builder struct {
	Result
	at            records.Location
	entityChanged bool
}

func (b *builder) put(key storage.Key, record proto.Message) {
	b.Writes = append(b.Writes, storage.Put(key, records.Encode(record)))
}

func (b *builder) remove(key storage.Key) { b.Writes = append(b.Writes, storage.Delete(key)) }

func (b *builder) setState(x *Effects) {
	switch {
	case x.Deleted && b.Entity.State != nil:
		b.Entity.State = nil
		b.entityChanged = true
	case !x.Deleted && x.State != nil:
		b.Entity.State = x.State
		b.entityChanged = true
	}
}

func (b *builder) setReminders(reminders []*storev1.Reminder) {
	b.Entity.Reminders = reminders
	b.entityChanged = true
}

// writeEntity writes the record if it has changed, and moves its entry in the index of reminders.
func (b *builder) writeEntity(old Entity) {
	if !b.entityChanged {
		return
	}
	if b.Entity.State == nil && len(b.Entity.Reminders) == 0 {
		b.remove(b.at.Entity())
	} else {
		b.put(b.at.Entity(), &storev1.Entity{Format: records.EntityFormat(b.Entity.Reminders), State: b.Entity.State, Reminders: b.Entity.Reminders})
	}
	before, after := records.FirstDue(old.Reminders), records.FirstDue(b.Entity.Reminders)
	if before == after {
		return
	}
	if before != records.Never {
		b.remove(b.at.Due(before))
	}
	if after != records.Never {
		b.Writes = append(b.Writes, storage.Put(b.at.Due(after), nil))
	}
}
