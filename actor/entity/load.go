package entity

import (
	std "context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/entity/room"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// An entity that has a call cannot leave memory, so what is loaded for turns has to be bounded. A host reads only so
// many values at once. A large one then needs room until its turn has returned. If there is none it is dropped, and read
// again once there is. A small one never waits for that, nor does a state that a turn waits for.
const (
	// unknownSize is what is set aside for a value that is being read.
	unknownSize = 512 << 10
	smallSize   = 4 << 10
	// leastLoadRoom keeps a small MaxBytes from having entities loaded one by one.
	leastLoadRoom = 8 * unknownSize
	// keyPatience is how long a delivery holds its key while it waits to begin. Then it is put off.
	keyPatience = 100 * time.Millisecond
)

var errPutOff = fmt.Errorf("%w: it cannot begin yet", errSkipped)

// loads is a host's room for them.
type loads struct{ reads, large room.Gate }

func (l *loads) init(maxBytes int64, start func(func())) {
	l.reads.Init(max(maxBytes/8*3, leastLoadRoom), start)
	l.large.Init(max(maxBytes/8, leastLoadRoom), start)
}

func (d *durableState) load(e *entity) (ready bool) {
	if d.loaded {
		return true
	}
	d.chain.Lease = e.shard.lease()
	d.read(e, &e.host.loads)
	return false
}

// lease returns one under which a commit succeeds only for as long as the shard is this node's.
func (s *shard) lease() *storeclient.Lease {
	if s.route != nil {
		return s.route.lease
	}
	return s.kind.client.Lease()
}

func (d *durableState) read(e *entity, from *loads) {
	s := e.shard
	read := func() {
		s.kind.client.Load(s.id.At(e.key).Entity(), func(record storage.Record, err error) {
			d.onRead(e, record, err)
			from.reads.Give(unknownSize)
		})
	}
	if from.reads.Take(unknownSize, read) == nil {
		read()
	}
}

// onRead takes the shard's mutex. The entity has been busy since load, and so has the same host.
func (d *durableState) onRead(e *entity, record storage.Record, err error) {
	if record.Found {
		var stored *storev1.Entity
		if stored, d.err = records.DecodeEntity(record.Value); d.err == nil {
			d.record = change.Entity{State: stored.GetState(), Reminders: stored.GetReminders()}
		}
	}
	s := e.shard
	s.mu.Lock()
	defer s.unlockAndAnswer()
	if !d.takeRoom(e) {
		d.record = change.Entity{}
		return
	}
	d.loaded = true
	e.busy = false
	if err != nil {
		e.state = nil
		for c := range e.queue.All() {
			if c.op != opRequest || !errors.Is(err, storeclient.ErrUnavailable) { // a request waits until its own deadline
				s.refuse(c, fmt.Errorf("loading the entity: %w", err))
			}
		}
	}
	s.advance(e)
}

// takeRoom reports false if the state has to be read again. The caller holds the shard's mutex.
func (d *durableState) takeRoom(e *entity) bool {
	size, from := d.size(), &e.host.loads
	e.needsRoom = nil
	if size <= smallSize || e.loadRoom > 0 {
		return true
	}
	e.loadRoom = int32(size)
	if e.isAwaited() {
		from.large.Give(-int64(size))
		return true
	}
	e.needsRoom = from.large.Take(int64(size), func() { d.read(e, from) })
	if first := e.queue.First(); e.needsRoom != nil && first != nil && first.isStored() { // other keys start meanwhile
		e.shard.deliveries.Begun(first.stored.item)
		e.shard.pump = true
	}
	return e.needsRoom == nil
}

// The caller of the entity's methods below holds its shard's mutex.

func (e *entity) isAwaited() bool {
	for c := range e.queue.All() {
		if c.awaited() {
			return true
		}
	}
	return false
}

func (e *entity) freeLoadRoom() {
	if e.loadRoom > 0 {
		e.host.loads.large.Give(int64(e.loadRoom))
		e.loadRoom = 0
	}
}

// readBody reads that of the reminder whose turn it is. The room for it goes with that for the state.
func (t *turn) readBody(id string) (storage.Record, error) {
	c, state, from := t.call, t.durable(), &t.host.loads
	if state.largeBody > 0 { // its last try was put off
		if err := t.awaitBriefly(&from.large, int64(state.largeBody)); err != nil {
			return storage.Record{}, err
		}
		t.keepBodyRoom(state.largeBody)
		state.largeBody = 0
		return t.readCurrent(c.location().Body(id))
	}
	if err := from.reads.Wait(t.host.ctx.Public(), unknownSize); err != nil {
		return storage.Record{}, errSkipped
	}
	defer from.reads.Give(unknownSize)
	record, err := t.readCurrent(c.location().Body(id))
	size := int32(len(record.Value))
	switch {
	case size <= smallSize:
	case from.large.TakeNow(int64(size)):
		t.keepBodyRoom(size)
	default:
		state.largeBody = size
		return storage.Record{}, errPutOff
	}
	return record, err
}

func (t *turn) keepBodyRoom(size int32) {
	s := t.call.shard
	s.mu.Lock()
	defer s.mu.Unlock()
	t.entity.loadRoom += size
}

// awaitBriefly takes room for a delivery whose handler has yet to begin, or puts that off.
func (t *turn) awaitBriefly(gate *room.Gate, amount int64) error {
	if gate.TakeNow(amount) {
		return nil
	}
	limit, cancel := std.WithTimeout(t.host.ctx.Public(), keyPatience)
	defer cancel()
	if gate.Wait(limit, amount) != nil {
		return errPutOff
	}
	return nil
}
