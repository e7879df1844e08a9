package entity

import (
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// stay is a resident's place in an entity. Package resident says what that is for.
//
// It begins and ends under the shard's mutex. Meanwhile the entity stays in memory and on its host, and counts as a call
// of the shard, so neither moves. Whoever wants them to asks the resident to leave.
type stay struct {
	resident resident.Resident
	host     *host
	entity   *entity
	lasts    atomic.Bool
	asked    atomic.Bool           // to leave
	link     container.Link[*stay] // guarded by the host's mutex
	// suspicion is taken over from the reminder's turn that admitted it, and given up by its first turn or its end.
	suspicion atomic.Pointer[suspicion]
}

type suspicion struct {
	mark   storage.Key
	permit *permit
}

// residents are a host's. Beyond most, a new one waits in the store as a reminder. Reminders may bring up to as many
// again, so those that have waited go first.
type residents struct {
	most     int
	work     *target
	present  executor.Latch
	full     atomic.Bool // reminders are not being offered
	quitting atomic.Bool // written under the host's mutex, which also guards stays
	stays    container.List[*stay]
}

func (st *stay) Lasts() bool { return st.lasts.Load() }

func (st *stay) IsSuspect() bool { return st.suspicion.Load() != nil }

func (st *stay) IsCrowded() bool { return st.host.residents.present.Count() > st.host.residents.most }

func (st *stay) AskForTurn() {
	e := st.entity
	s := e.shard
	s.mu.Lock()
	defer s.unlockAndAnswer()
	if !st.Lasts() {
		return
	}
	c := &call{op: opWork, to: st.host.residents.work, key: e.key, from: st.host.ctx, shard: s, stay: st}
	s.pushFirst(e, c, st.host)
	s.advance(e)
}

func (st *stay) End() {
	s := st.entity.shard
	s.mu.Lock()
	defer s.unlockAndAnswer()
	if st.Lasts() {
		s.endStay(st)
		s.searchForReminder()
		s.advance(st.entity)
	}
}

// askToLeave does nothing to nil. The caller may hold any lock.
func (st *stay) askToLeave() {
	if st != nil && !st.asked.Swap(true) {
		st.host.kind.registry.start(st.resident.Leave)
	}
}

// clear returns the write that removes the stay's mark, if it has one.
func (st *stay) clear() []storage.Write {
	taken := st.suspicion.Swap(nil)
	if taken == nil {
		return nil
	}
	taken.permit.release(st.host.kind.timers)
	return []storage.Write{storage.Delete(taken.mark)}
}

// takesReminders reports whether a reminder's turn could admit a resident. It is true for a host that has none.
func (h *host) takesReminders() bool {
	return h == nil || h.residents == nil || !h.residents.full.Load() && !h.residents.quitting.Load()
}

// dismissResidents asks them to leave, and admits no more.
func (h *host) dismissResidents() {
	if h.residents == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.residents.quitting.Store(true)
	for st := range h.residents.stays.All() {
		st.askToLeave()
	}
}

// addStay reports false if the host takes no more.
func (h *host) addStay(st *stay, byReminder bool) bool {
	r := h.residents
	h.mu.Lock()
	defer h.mu.Unlock()
	count := r.present.Count()
	if r.quitting.Load() || !byReminder && count >= r.most {
		return false
	}
	r.stays.Push(&st.link, st)
	r.present.Add(1)
	if count >= 2*r.most {
		r.full.Store(true)
	}
	return true
}

func (h *host) removeStay(st *stay) {
	r := h.residents
	h.mu.Lock()
	defer h.mu.Unlock()
	r.stays.Remove(&st.link)
	r.present.Done()
	if r.full.Load() && r.present.Count() <= r.most*3/2 {
		r.full.Store(false)
		h.kind.registry.start(h.kind.pumpDeliveries)
	}
}

// The caller of each of the shard's methods below holds its mutex.

// updateStay begins or ends one as a turn that has returned has asked, and keeps a reminder that is held off the schedule.
func (s *shard) updateStay(m *commit) {
	t := m.turn
	e, x := t.entity, t.standing()
	if e.stay != nil {
		m.dueBefore = records.Never
	}
	isKept := s.host == t.host && s.state() == owned && t.host.delivers()
	switch {
	case x.admitted != nil:
		m.dueBefore = s.beginStay(t, isKept, m.dueBefore)
	case x.dismissed && e.stay != nil:
		s.endStay(e.stay)
	}
	if x.held && isKept || e.stay != nil {
		m.due = records.Never
	}
}

// beginStay returns the time at which the schedule has the entity's reminder. Without a stay that counts as never, so
// that the reminder is put there whatever it was before.
func (s *shard) beginStay(t *turn, isKept bool, scheduled int64) int64 {
	c, st := t.call, t.changes.admitted
	if !isKept || !t.host.addStay(st, c.op == opRemind) {
		return records.Never
	}
	if c.op == opRemind && c.stored.marked {
		st.suspicion.Store(&suspicion{c.location().Mark(c.stored.id), c.stored.permit})
		c.stored.permit = nil
	}
	st.lasts.Store(true)
	t.entity.stay = st
	s.stays++
	s.callBegun()
	return scheduled
}

func (s *shard) endStay(st *stay) {
	st.lasts.Store(false)
	st.entity.stay = nil
	s.stays--
	st.clear()
	st.host.removeStay(st)
	s.callEnded()
}

func (s *shard) askResidentsToLeave() {
	if s.stays == 0 { // as in any kind but a workflow's
		return
	}
	for _, e := range s.entities {
		e.stay.askToLeave()
	}
}

// evict ends a stay without its resident. It does nothing to nil, or to one that has ended.
func (s *shard) evict(st *stay) {
	if st != nil && st.Lasts() {
		s.endStay(st)
		s.searchForReminder()
		s.kind.registry.start(st.resident.Evicted)
	}
}

// searchForReminder asks the store, since memory may not have what was last committed.
func (s *shard) searchForReminder() {
	s.deliveries.SearchReminders()
	s.pump = true
}

// reviewStay follows a change to the hosts.
func (s *shard) reviewStay(e *entity) {
	switch {
	case e.stay == nil:
	case !e.host.runs():
		s.evict(e.stay)
	case e.host != s.host || !e.host.is(serving):
		e.stay.askToLeave()
	}
}
