package entity

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// maxKeyCalls is how many calls that were not stored may wait for one key.
	maxKeyCalls = 16_384
	// maxUnsettledBytes is how much a key's turns may have on the way to the store before the next one waits.
	maxUnsettledBytes = 4 << 20
)

// shard is the active entities, and the deliveries under way, of one 128th of a kind's keys.
type shard struct {
	kind            *kind
	id              records.Shard
	failing, parked atomic.Int32
	stateWord       atomic.Uint32 // a shardState
	crashed         atomic.Uint64 // when a process that had it was last found dead, by the store's clock, or zero
	route           *route        // nil unless its kind has a placement

	mu         sync.Mutex
	deliveries delivery.Queue
	host       *host // which accepts its calls, or nil; written under the kind's mutex too
	unserved   bool  // host is leaving, and no other is there to take over
	entities   map[string]*entity
	peak       int // the most that entities has held
	stays      int // how many of them have a resident

	watchers    watchers
	readings    readings
	projections projections

	looks    map[receiptName]*look
	receipts map[receiptName]*storev1.Receipt // that wait for their commit

	// What unlockAndAnswer has to do.
	answers   container.List[*call]
	crowded   *host
	forgotten int  // reminders of volatile entities
	pump      bool // the deliveries may be able to go on
}

func (s *shard) init(k *kind, index uint16) {
	s.kind = k
	s.id = records.Shard{Kind: k.name, Index: index}
	s.deliveries.Init(&k.deliveries, s.id, (*deliveryTarget)(s))
	if k.placement != nil {
		s.route = new(route)
		s.setState(elsewhere)
	}
}

// unlockAndAnswer pumps the deliveries, unlocks mu, and then does what may run users' code or need another shard.
func (s *shard) unlockAndAnswer() {
	if s.pump {
		s.deliveries.Pump()
	}
	answers, crowded, forgotten := s.answers, s.crowded, s.forgotten
	s.answers, s.crowded, s.forgotten, s.pump = container.List[*call]{}, nil, 0, false
	s.mu.Unlock()
	if crowded != nil {
		crowded.trim()
	}
	if forgotten > 0 {
		s.kind.warn("a volatile entity has left memory, and its reminders with it", "reminders", forgotten)
	}
	for c := answers.First(); c != nil; c = answers.First() {
		answers.Remove(&c.link)
		c.answer()
	}
}

// submit queues a call that was not stored, or returns why not.
func (s *shard) submit(c *call) error {
	s.mu.Lock()
	defer s.unlockAndAnswer()
	switch {
	case s.route != nil:
		return s.submitRouted(c)
	case s.host == nil || s.unserved && !s.host.needs(c):
		return errNoHost
	}
	return s.enqueue(c, true)
}

// enqueue queues a call for the shard's host. isNew says that this is the goroutine that made the call,
// and not one that routes it after a hold.
func (s *shard) enqueue(c *call, isNew bool) error {
	h, e := s.host, s.entities[c.key]
	needsTask := c.op != opRead || len(h.interceptors) > 0
	switch {
	case isNew && needsTask && c.op != opSend && c.async == nil && h.port.WaitsForCaller():
		return fmt.Errorf("%w: the entity's host is the requester's own instance, which is Serial", ErrCycle)
	case c.op == opRead:
		return s.acceptRead(c)
	case e != nil && e.calls >= maxKeyCalls:
		return fmt.Errorf("%w: the key has %d calls queued", eventbus.ErrFull, maxKeyCalls)
	}
	if err := h.hasRoom(e == nil); err != nil {
		return err
	}
	if e != nil && e.delivering != nil {
		e.host.expedite(e.delivering)
	}
	if e != nil && e.needsRoom != nil && c.awaited() {
		e.needsRoom.Force()
	}
	s.followMail(c)
	s.advance(s.push(e, c))
	return nil
}

// needs reports whether c is awaited by a turn that the stop of h waits for.
func (h *host) needs(c *call) bool {
	for t := range c.parent.callers {
		if t.host.stopsWith(h) {
			return true
		}
	}
	return false
}

// push adds c to the queue of e, which it makes if that is nil. The shard has a host.
func (s *shard) push(e *entity, c *call) *entity {
	if e == nil {
		e = &entity{key: strings.Clone(c.key), shard: s} // the caller's may be part of something large
		if s.entities == nil {
			s.entities = map[string]*entity{}
		}
		s.entities[e.key], s.peak = e, max(s.peak, len(s.entities)+1)
		s.activate(e, s.host)
	}
	e.host.unmarkIdle(e)
	s.host.count(c)
	s.callBegun()
	c.entity, c.queued = e, true
	if c.isStored() && e.calls == int32(e.blocked) { // so that advance need not pass them all
		e.queue.PushFront(&c.link, c)
	} else {
		e.queue.Push(&c.link, c)
	}
	e.count(c, 1)
	s.beginLook(c)
	return e
}

// pushFirst puts a call of the host's own ahead of the others of e.
func (s *shard) pushFirst(e *entity, c *call, h *host) {
	h.count(c)
	s.callBegun()
	c.entity, c.queued = e, true
	e.queue.PushFront(&c.link, c)
	e.count(c, 1)
}

func (s *shard) pop(c *call) {
	s.stopWaiting(c)
	s.endLook(c)
	c.queued = false
	c.entity.queue.Remove(&c.link)
	c.entity.count(c, -1)
}

// advance starts whatever the entity can do next.
func (s *shard) advance(e *entity) {
	if e.busy {
		return
	}
	s.measure(e)
	c := s.nextCall(e)
	if e.unsettled > 0 && (c == nil || c.host != e.host || e.commitErr != nil || e.unsettledBytes > maxUnsettledBytes) {
		return
	}
	if e.commitErr != nil {
		s.forget(e)
		e.commitErr = nil
	}
	if c == nil {
		e.freeLoadRoom()
		s.keepIdle(e)
		return
	}
	if c.host != e.host && e.stay != nil { // until its resident has left
		e.stay.askToLeave()
		return
	}
	if c.host != e.host {
		s.deactivate(e)
		s.activate(e, c.host)
	}
	if e.busy = e.host.runs(); !e.busy {
		return // until reviewHosts
	}
	if e.state == nil {
		e.state = s.kind.newState()
	}
	if !e.state.load(e) {
		return
	}
	if c.op != opSweep && e.state.isPurging() {
		c = s.pushSweep(e)
	}
	if c.look != nil && !c.look.ended {
		e.busy = false // since the call may yet be given up
		return
	}
	c.isNew = s.endLook(c)
	s.pop(c)
	if c.op != opWork {
		c.stay = e.stay
	}
	if c.isStored() {
		e.delivering = c
		e.host.pace(c, e.calls > int32(e.deliveries))
	} else {
		e.host.port.Send(c, nil)
	}
}

// keepIdle keeps an entity that has nothing to do, if its next turn can use it.
func (s *shard) keepIdle(e *entity) {
	h := e.host
	switch {
	case e.blocked > 0 || e.stay != nil:
	case h != s.host || !h.runs() || s.state() == elsewhere || e.state == nil || !e.state.rest():
		s.remove(e)
	case e.state.pins():
		h.pin(e)
	case !e.idle:
		h.markIdle(e)
		if h.isCrowded() {
			s.crowded = h
		}
	}
}

// measure brings the host's count of the entity's bytes up to date. The entity is not busy.
func (s *shard) measure(e *entity) {
	var size int32
	if e.state != nil {
		size = int32(e.state.size())
	}
	if size == e.size {
		return
	}
	e.host.stateBytes.Add(int64(size - e.size))
	e.size = size
	if e.host.isCrowded() {
		s.crowded = e.host
	}
}

func (s *shard) activate(e *entity, h *host) {
	e.host = h
	if h.active.Add(1) > int64(h.maxActive) {
		s.crowded = h
	}
}

func (s *shard) deactivate(e *entity) {
	e.host.unmarkIdle(e)
	e.host.active.Add(-1)
	s.forget(e)
}

func (s *shard) forget(e *entity) {
	s.evict(e.stay)
	e.freeLoadRoom()
	if e.state != nil {
		s.forgotten += e.state.drop(s.kind)
		e.state = nil
		s.measure(e)
	}
}

func (s *shard) remove(e *entity) {
	s.deactivate(e)
	delete(s.entities, e.key)
	if len(s.entities) <= s.peak/4 { // a map never shrinks by itself
		s.entities, s.peak = maps.Collect(maps.All(s.entities)), len(s.entities)
	}
}

// finish ends a call whose turn has returned and needs no commit.
func (s *shard) finish(c *call) {
	s.mu.Lock()
	defer s.unlockAndAnswer()
	e := c.entity
	e.busy = false
	s.release(c)
	s.advance(e)
}

// release ends a call that is in no queue, with the outcome in its turn.
func (s *shard) release(c *call) {
	if c.op == opWork && c.turn.err != nil && c.stay.Lasts() {
		s.evict(c.stay)
		s.deliveries.Pause() // or its successor could fail in the same way at once
	}
	if c.op == opSweep && c.turn.call != nil && c.turn.err != nil {
		s.failSweep(c)
	}
	isKept := s.followWatchers(c)
	switch {
	case isKept:
	case c.isStored():
		c.host.uncount(c)
		s.deliveryEnded(c)
	default:
		c.host.countLoad(c, -1)
		c.released = true
		s.answers.Push(&c.link, c)
	}
	s.callEnded()
}

// refuse ends a call that is still queued.
func (s *shard) refuse(c *call, cause error) {
	s.pop(c)
	c.turn.err = cause
	c.judge()
	s.release(c)
}

// withdraw frees the place of a request that has been given up, if its turn has not come.
func (s *shard) withdraw(c *call, cause error) {
	s.mu.Lock()
	defer s.unlockAndAnswer()
	switch {
	case c.watching:
		s.removeWatcher(c)
	case c.queued:
		s.pop(c)
		c.host.uncount(c)
		s.callEnded()
		s.advance(c.entity)
	case c.remote != nil:
		s.withdrawRemote(c, cause)
	}
}
