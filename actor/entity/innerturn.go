package entity

import (
	std "context"
	"time"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

func init() {
	resident.TurnOf = func(ctx std.Context) resident.Turn {
		t := turnOf(ctx)
		if t == nil {
			return nil
		}
		return (*innerTurn)(t)
	}
	resident.Describe = func(method any) (string, bool, error) {
		to := method.(interface{ target() *target }).target()
		return to.address, to.kind.volatile, to.err
	}
	resident.Allow = func(most int) any {
		return Option(func(s *settings) error {
			s.residents = &residents{most: most, work: newTarget(s.id, resident.WorkMethod)}
			return nil
		})
	}
}

// innerTurn is a turn as a resident.Turn. Only its handler uses it, so it does without the turn's mutex.
type innerTurn turn

func (t *innerTurn) own() *effects { return (*turn)(t).needEffects() }

func (t *innerTurn) Location() records.Location { return t.call.location() }

func (t *innerTurn) IsStored() bool { return t.call.isStored() }

func (t *innerTurn) SentAt() int64 {
	now := time.Now().UnixNano()
	if t.call.op != opDeliver {
		return now
	}
	return min(now, int64(records.TimeOf(t.call.stored.id)))
}

func (t *innerTurn) MayHaveMail() bool {
	s := t.call.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deliveries.MayHaveMail(t.call.key)
}

func (t *innerTurn) Write(writes ...storage.Write) {
	x := &t.own().stored
	x.Writes = append(x.Writes, writes...)
}

func (t *innerTurn) Then(fn func()) {
	x := t.own()
	x.then = append(x.then, fn)
}

func (t *innerTurn) LinkNextSend(id string, to *storev1.ReplyTo) {
	x := t.own()
	x.linkedID, x.nextReplyTo = id, to
}

func (t *innerTurn) Resident() resident.Resident {
	if t.call.stay == nil {
		return nil
	}
	return t.call.stay.resident
}

func (t *innerTurn) Admit(r resident.Resident) resident.Stay {
	t.keepReminder()
	t.own().admitted = &stay{resident: r, host: t.host, entity: t.entity}
	return t.own().admitted
}

func (t *innerTurn) Dismiss() { t.own().dismissed = true }

func (t *innerTurn) Hold() {
	t.keepReminder()
	t.own().held = true
}

// keepReminder leaves the turn's own as it is stored, with its ID and so with its mark, unless it has been failing.
func (t *innerTurn) keepReminder() {
	if t.call.op == opRemind && t.call.stored.attempts == 0 {
		t.own().stored.Reminders = nil
	}
}

func (t *innerTurn) IsFatal() bool { return t.call.op == opRemind && t.call.stored.fatal }

func (t *innerTurn) Watch() { t.own().watches = true }

func (t *innerTurn) Notify(reply []byte) {
	t.own().notice = &value{data: reply, encoding: codec.Protobuf}
}
