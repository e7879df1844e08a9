package entity

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

// commit is one turn's change to the store, on its way there. Package change has built its writes.
type commit struct {
	storeclient.Change
	turn            *turn
	submitted       timer.Instant
	size            int32
	hasShapes       bool // it stores those of its host
	changesState    bool
	projected       *projected      // nil unless the shard has an index or a feed
	receipt         *change.Receipt // that it adds, or nil
	dueBefore, due  int64           // the entity's first reminder
	failing, parked int32           // by how much their numbers change
}

// commit hands what the turn has done to the store, and frees the key. The call ends once that, and all that the
// turn could see, is durable.
func (t *turn) commit(state *durableState) {
	c, e, s := t.call, t.entity, t.call.shard
	m := t.newCommit(state)
	c.judge()

	s.mu.Lock()
	if t.host.residents != nil {
		s.updateStay(m)
	}
	if c.isStored() {
		s.deliveries.Returned(c.stored.item, c.stored.outcome)
		s.pump = true
	}
	e.delivering = nil
	e.freeLoadRoom()
	// On a shared store, even a turn that writes nothing must prove that this node still has the key.
	// A watcher need not, since its own reply only makes it ask again.
	needsNoProof := e.unsettled == 0 && s.kind.client.Traits().Exclusive || t.standing().watches
	if len(m.Writes) == 0 && e.commitErr == nil && needsNoProof {
		s.mu.Unlock()
		t.afterOutcome(nil)
		if m.movesDue() {
			s.updateDeliveries(m.noteDue)
		}
		s.finish(c)
		return
	}
	defer s.unlockAndAnswer()
	if m.receipt != nil {
		s.noteReceipt(m.receipt)
	}
	if m.changesState {
		s.project(m, state)
	}
	for i := range m.Writes {
		m.size += int32(len(m.Writes[i].Value))
	}
	e.busy = false
	e.unsettled++
	e.unsettledBytes += m.size
	m.submitted = s.kind.rt.Now()
	s.kind.client.Submit(&m.Change)
	s.advance(e)
}

// newCommit also brings state up to date, since the key's next turn does not wait for the store.
func (t *turn) newCommit(state *durableState) *commit {
	x := t.storedEffects()
	// A damaged record counts as having had a state. Until now, the turn that overwrites it could still have failed.
	if state.err != nil && (x.Deleted || x.State != nil) {
		state.record.State = new(storev1.State)
		state.err = nil
	}
	result := change.Apply(t.call.location(), state.record, &x)
	m := &commit{
		turn:         t,
		receipt:      x.Handled,
		dueBefore:    records.FirstDue(state.record.Reminders),
		due:          records.FirstDue(result.Entity.Reminders),
		failing:      result.Failing,
		parked:       result.Parked,
		changesState: result.Entity.State != state.record.State,
	}
	state.record = result.Entity
	if x.Deleted {
		state.state = nil
	} else if x.State != nil {
		state.state = t.next
	}

	m.Change = storeclient.Change{Writes: result.Writes, Chain: &state.chain, Done: m.settle}
	d := t.call.stored
	if d != nil && d.marked && len(m.Writes) > 0 && t.standing().admitted == nil { // or else its resident takes the mark over
		m.Writes = append(m.Writes, storage.Delete(t.call.location().Mark(d.id)))
	}
	if len(m.Writes) > 0 && !t.host.shapes.IsStored() {
		m.Writes = append(m.Writes, t.host.shapes.Write())
		m.hasShapes = true
	}
	if t.span != nil {
		m.Span = t.span.SpanContext()
	}
	return m
}

// noEffects is never changed.
var noEffects effects

// standing returns the effects of a turn that has closed, for reading. One that has failed has none.
func (t *turn) standing() *effects {
	if t.err != nil || t.changes == nil {
		return &noEffects
	}
	return t.changes
}

// storedEffects returns what of the turn is to be stored. Of one that has failed, that is at most its failure.
func (t *turn) storedEffects() (x change.Effects) {
	c := t.call
	if t.err != nil {
		if c.isStored() {
			c.stored.failure = t.recordFailure()
			x.Failed = c.stored.failure
		}
		return x
	}
	if t.changes != nil {
		x = t.changes.stored
		x.Deleted = t.changes.deleted
	}
	if t.next != nil {
		x.State = t.next.record
	}
	if c.id != "" && t.handler != nil && !t.handler.view {
		x.Handled = &change.Receipt{Key: c.location().Handled(c.to.method, c.id), Record: newReceipt(t.handler.body, c.body.data)}
		x.Handled.Record.Encoding = storev1.Encoding(t.reply.encoding)
		x.Handled.Record.Reply = t.reply.data
	}
	return x
}

// settle ends the call, once the store has answered. What follows the commit is done while the turn still counts as
// unsettled, so that a later turn cannot overtake it.
func (m *commit) settle(err error) {
	t := m.turn
	c, e, s := t.call, t.entity, t.call.shard
	s.kind.commits.Add(time.Duration(m.submitted), time.Duration(s.kind.rt.Now()), err != nil)
	if err != nil && !errors.Is(err, storeclient.ErrUnknown) {
		err = fmt.Errorf("%w: %w", ErrNotCommitted, err)
	}
	t.afterOutcome(err)
	if err == nil {
		m.noteCommitted()
	} else {
		s.kind.warn("a turn could not be committed", "key", c.key, "error", err)
	}

	s.mu.Lock()
	defer s.unlockAndAnswer()
	if m.projected != nil {
		s.settleProjected(m.projected, err)
	}
	if m.changesState {
		s.noteChanged(c.key)
	}
	if err != nil {
		e.commitErr = cmp.Or(e.commitErr, err)
		t.err = err
		s.answerWatchers(c.key, nil)
		if c.isStored() {
			c.stored.outcome = delivery.StoreFailed
		}
	} else if m.movesDue() {
		m.noteDue()
	}
	if t.host.residents != nil && m.mayHideReminder(err) {
		s.searchForReminder()
	}
	if m.receipt != nil {
		delete(s.receipts, nameOf(m.receipt.Key))
	}
	e.unsettledBytes -= m.size
	e.unsettled--
	if e.unsettled == 0 {
		e.syncing.WakeAll()
	}
	s.release(c)
	s.advance(e)
}

// mayHideReminder reports whether the store may have a resident's reminder that the schedule lacks. A commit that has
// failed may have been applied. And if the stay that the turn began has ended already, the search for that came too soon.
func (m *commit) mayHideReminder(err error) bool {
	admitted := m.turn.standing().admitted
	return err != nil || admitted != nil && !admitted.Lasts()
}

func (m *commit) noteCommitted() {
	s := m.turn.call.shard
	s.failing.Add(m.failing)
	s.parked.Add(m.parked)
	if m.hasShapes {
		m.turn.host.shapes.NoteStored()
	}
}

// movesDue reports whether the entity's first reminder has changed, or has just been taken off the schedule for this turn.
func (m *commit) movesDue() bool {
	c := m.turn.call
	return m.due != m.dueBefore || c.op == opRemind && (m.turn.err == nil || c.stored.failure != nil)
}

// noteDue's caller holds the shard's mutex.
func (m *commit) noteDue() {
	c := m.turn.call
	c.shard.deliveries.NoteDue(c.key, m.dueBefore, m.due, c.op == opRemind)
	c.shard.pump = true
}
