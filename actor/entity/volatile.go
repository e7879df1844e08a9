package entity

import (
	"reflect"
	"time"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/timer"
)

// maxVolatileIDs is how many IDs a volatile entity remembers.
const maxVolatileIDs = 16_384

// volatileState is a volatile entity. Its turn owns it, and changes reminders under the turn's mutex.
type volatileState struct {
	state     any // a *S, or nil for the zero value
	reminders map[string]*volatileReminder
	receipts  map[receiptID]remembered
	oldest    container.FIFO[receiptID]
}

type receiptID struct{ method, id string }

type remembered struct {
	body, reply value
	purged      bool
}

// volatileReminder is a volatile entity's reminder, or the next occurrence of its schedule.
type volatileReminder struct {
	call  *call // which never changes, since the timer reads it
	when  timing
	body  value // that the call gets as its turn begins
	entry timer.Entry
}

func (a *volatileReminder) OnTimer(closed error) {
	if closed != nil {
		return
	}
	s := a.call.shard
	s.mu.Lock()
	defer s.unlockAndAnswer()
	if e := s.entities[a.call.key]; e != nil && s.delivers() { // else it is forgotten, and counted then
		s.advance(s.push(e, a.call))
	}
}

func (m *volatileState) load(*entity) (ready bool) { return true }

func (m *volatileState) rest() (worthKeeping bool) { return true }

func (m *volatileState) pins() bool { return len(m.reminders) > 0 }

func (m *volatileState) isPurging() bool { return false }

func (m *volatileState) size() int { return 0 }

func (m *volatileState) drop(k *kind) (lostReminders int) {
	lostReminders = len(m.reminders)
	for name := range m.reminders {
		m.remove(k, name)
	}
	return lostReminders
}

func (m *volatileState) run(t *turn) error {
	c := t.call
	if c.op == opBuiltin {
		return m.purge(t)
	}
	if c.stored != nil && !m.takeReminder(t) {
		return nil
	}
	h, err := t.findHandler()
	if err != nil {
		return err
	}
	if first, repeated := m.receipts[receiptID{c.to.method, c.id}]; repeated {
		if first.purged {
			return ErrPurged
		}
		if !isSameBody(h.body, first.body, c.body) {
			return ErrIDReused
		}
		t.reply = first.reply
		return t.interceptRepeat()
	}
	if m.state == nil {
		m.state = t.host.state.newState()
	}
	if h.view && t.host.kind.rt.TestScheduler != nil {
		return m.checkView(t, h)
	}
	state, err := t.handle(h, m.state)
	if state != nil {
		m.state = state
	}
	if err == nil {
		_, err = t.checkDelete(state)
	}
	return err
}

// takeReminder reports false if the turn's reminder has been replaced or forgotten.
func (m *volatileState) takeReminder(t *turn) bool {
	c, name := t.call, t.call.stored.reminder
	a := m.reminders[name]
	if a == nil || a.call != c {
		return false
	}
	delete(m.reminders, name)
	c.body = a.body
	if a.when.schedule != nil {
		next := timing{at: a.when.schedule.Next(a.when.at, time.Now()), schedule: a.when.schedule}
		m.set(t.host.kind, name, next, &call{op: c.op, to: c.to, key: c.key, body: c.body, shard: c.shard})
	}
	return true
}

// isSameBody allows for bodies from nodes with other versions of their type.
func isSameBody(of *codec.Type, first, second value) bool {
	if reflect.DeepEqual(first, second) {
		return true
	}
	return first.encoding != 0 && first.encoding == second.encoding && isFor(newReceipt(of, first.data), of, second.data)
}

func (m *volatileState) checkView(t *turn, h *handler) error {
	before := t.host.state.snapshot(m.state)
	state, err := t.handle(h, m.state)
	if state != nil && t.host.state.snapshot(state) != before {
		return t.changedInView()
	}
	return err
}

func (m *volatileState) finish(t *turn) {
	if t.changes != nil && t.changes.deleted {
		m.state = nil
	}
	m.remember(t)
	t.afterOutcome(nil)
	t.call.shard.finish(t.call)
}

// remember keeps the reply of a turn that has an ID.
func (m *volatileState) remember(t *turn) {
	c := t.call
	if c.id == "" || t.err != nil || t.handler == nil || t.handler.view {
		return
	}
	if m.receipts == nil {
		m.receipts = map[receiptID]remembered{}
	}
	id := receiptID{c.to.method, c.id}
	m.receipts[id] = remembered{body: c.body, reply: t.reply}
	m.oldest.Push(id)
	if m.oldest.Len() > maxVolatileIDs {
		delete(m.receipts, m.oldest.Pop())
	}
}

func (m *volatileState) remind(t *turn, name string, when timing, c *call) error {
	k, old := t.host.kind, m.reminders[name]
	if old != nil && old.when.repeatsAs(when) && old.call.to.method == c.to.method {
		old.body = c.body
		return nil
	}
	m.remove(k, name)
	if len(m.reminders) >= maxReminders {
		return errTooManyReminders
	}
	m.set(k, name, when, c)
	return nil
}

func (m *volatileState) set(k *kind, name string, when timing, c *call) {
	if m.reminders == nil {
		m.reminders = map[string]*volatileReminder{}
	}
	c.stored = &storedCall{reminder: name}
	a := &volatileReminder{call: c, when: when, body: c.body}
	m.reminders[name] = a
	k.timers.Set(&a.entry, k.rt.Now().Add(max(time.Until(when.at), 0)), a)
}

func (m *volatileState) forget(t *turn, name string) { m.remove(t.host.kind, name) }

func (m *volatileState) forgetAll(t *turn) { m.drop(t.host.kind) }

func (m *volatileState) remove(k *kind, name string) {
	if a := m.reminders[name]; a != nil {
		k.timers.Clear(&a.entry)
		delete(m.reminders, name)
	}
}
