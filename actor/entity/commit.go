package entity

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

// commit is one turn's change to the store, on its way there.
type commit struct {
	storeclient.Change
	turn            *turn
	location        location
	submitted       timer.Instant
	size            int32
	hasShapes       bool   // it stores those of its host
	receipt         string // the Item of the one that it adds, if any
	dueBefore, due  int64  // the entity's first reminder
	failing, parked int32  // by how much their numbers change
}

func (m *commit) put(key storage.Key, record proto.Message) {
	m.Writes = append(m.Writes, storage.Put(key, records.Encode(record)))
}

func (m *commit) remove(key storage.Key) { m.Writes = append(m.Writes, storage.Delete(key)) }

// commit hands what the turn has done to the store, and frees the key. The call ends once that, and all that the
// turn could see, is durable.
func (t *turn) commit(next *encodedState) {
	c, e, s := t.call, t.entity, t.call.shard
	im, client := e.image, s.kind.client
	m := &commit{turn: t, location: s.location(c.key), dueBefore: firstDue(im.reminders)}
	var receipt *storev1.Receipt
	if t.err == nil {
		m.addEffects(next)
		receipt = m.addReceipt()
	} else if c.isStored() {
		m.addFailure()
	}
	if len(m.Writes) > 0 && !t.host.shapes.IsStored() {
		m.Writes = append(m.Writes, t.host.shapes.Write())
		m.hasShapes = true
	}
	m.due = firstDue(im.reminders)
	for i := range m.Writes {
		m.size += int32(len(m.Writes[i].Value))
	}

	s.mu.Lock()
	if c.isStored() {
		s.turnReturned(c)
	}
	if len(m.Writes) == 0 && e.unsettled == 0 && e.commitErr == nil && client.Traits().Exclusive {
		s.mu.Unlock()
		t.afterOutcome(nil)
		m.noteDue()
		s.finish(c)
		return
	}
	defer s.unlockAndAnswer()
	if receipt != nil {
		if im.receipts == nil {
			im.receipts = map[string]*storev1.Receipt{}
		}
		im.receipts[m.receipt] = receipt
	}
	m.Chain, m.Done = &im.chain, m.settle
	if t.span != nil {
		m.Span = t.span.SpanContext()
	}
	e.busy, e.unsettled, e.unsettledBytes = false, e.unsettled+1, e.unsettledBytes+m.size
	m.submitted = s.kind.rt.Now()
	client.Submit(&m.Change)
	s.advance(e)
}

// addEffects adds the writes of a turn that has succeeded, and brings the image up to date.
func (m *commit) addEffects(next *encodedState) {
	t, im := m.turn, m.turn.entity.image
	x := cmp.Or(t.changes, &noEffects)
	changed := next != nil
	switch {
	case x.deleted:
		changed = im.record != nil
		im.state, im.record = nil, nil
	case changed:
		im.state, im.record = next, next.record
	}
	m.Writes = append(m.Writes, x.writes...)
	m.failing, m.parked = x.failing, x.parked
	if x.reminders != nil {
		m.addReminders(x.reminders)
	}
	if changed || x.reminders != nil {
		m.addEntity()
	}
}

var noEffects effects

// addEntity writes the image, and moves its entry in the index of reminders.
func (m *commit) addEntity() {
	im, key := m.turn.entity.image, m.location.in(storage.Entities, "")
	if im.record == nil && len(im.reminders) == 0 {
		m.remove(key)
	} else {
		m.put(key, &storev1.Entity{Format: records.Format, State: im.record, Reminders: im.reminders})
	}
	due := firstDue(im.reminders)
	if due != m.dueBefore && m.dueBefore != never {
		m.remove(m.location.due(m.dueBefore))
	}
	if due != m.dueBefore && due != never {
		m.Writes = append(m.Writes, storage.Put(m.location.due(due), nil))
	}
}

// addReceipt returns nil if the turn needs none.
func (m *commit) addReceipt() *storev1.Receipt {
	t, c := m.turn, m.turn.call
	if c.id == "" || t.handler == nil || t.handler.view {
		return nil
	}
	receipt := newReceipt(t.handler.body, c.body.data)
	receipt.Encoding, receipt.Reply = storev1.Encoding(t.reply.encoding), t.reply.data
	key := m.location.receipt(handledMark, c.to.method, c.id)
	m.put(key, receipt)
	m.Writes[len(m.Writes)-1].TTL, m.receipt = receiptLife, key.Item
	return receipt
}

// settle ends the call, on the committer's goroutine. What follows the commit is done while the turn still counts
// as unsettled, so that a later turn cannot overtake it.
func (m *commit) settle(err error) {
	t := m.turn
	c, e, s := t.call, t.entity, t.call.shard
	s.kind.commits.Add(time.Duration(m.submitted), time.Duration(s.kind.rt.Now()), err != nil)
	if err != nil && !errors.Is(err, storeclient.ErrUnknown) {
		err = fmt.Errorf("%w: %w", ErrNotCommitted, err)
	}
	t.afterOutcome(err)
	if err == nil {
		s.failing.Add(m.failing)
		s.parked.Add(m.parked)
		m.noteDue()
		if m.hasShapes {
			t.host.shapes.NoteStored()
		}
	} else {
		s.kind.warn("a turn could not be committed", "key", c.key, "error", err)
	}

	s.mu.Lock()
	defer s.unlockAndAnswer()
	if err != nil {
		e.commitErr, t.err = cmp.Or(e.commitErr, err), err
		if c.isStored() {
			c.stored.recorded = false
		}
	}
	delete(e.image.receipts, m.receipt)
	if len(e.image.receipts) == 0 {
		e.image.receipts = nil
	}
	if e.unsettled, e.unsettledBytes = e.unsettled-1, e.unsettledBytes-m.size; e.unsettled == 0 {
		e.syncing.WakeAll()
	}
	s.release(c)
	s.advance(e)
	s.pumpAfter(c)
}

// noteDue tells the shard when the entity's first reminder is due, if that has changed or has just been looked at.
func (m *commit) noteDue() {
	c, s := m.turn.call, m.turn.call.shard
	if m.due == m.dueBefore && (c.op != opRemind || m.turn.err != nil && !c.stored.recorded) {
		return
	}
	s.mu.Lock()
	defer s.unlockAndAnswer()
	s.schedule.remove(dueEntry{m.dueBefore, c.key})
	s.schedule.add(dueEntry{m.due, c.key})
	s.pump()
}
