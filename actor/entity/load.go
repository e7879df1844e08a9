package entity

import (
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// An entity that has a call cannot leave memory. So from its load to the end of its first turn it takes some of its
// host's room for loads, which is half of MaxBytes, and further loads wait for that. One that a turn waits for does not.
const (
	// unknownState is what is set aside for a state that is being read.
	unknownState = 512 << 10
	// leastLoadRoom keeps a small MaxBytes from having entities loaded one by one.
	leastLoadRoom = 8 * unknownState
)

func (d *durableState) load(e *entity, next *call) (ready bool) {
	if d.loaded {
		return true
	}
	s := e.shard
	d.chain.Lease = s.kind.client.Lease()
	if s.route != nil { // its turns can commit only for as long as the shard is this node's
		d.chain.Lease = s.route.lease
	}
	read := func() {
		s.kind.client.Load(s.id.At(e.key).Entity(), func(record storage.Record, err error) { d.onLoaded(e, record, err) })
	}
	e.loadRoom = unknownState
	if next.awaited() {
		e.host.loads.Give(-unknownState)
		read()
	} else if e.host.loads.Take(unknownState, read) {
		read()
	}
	return false
}

func (d *durableState) onLoaded(e *entity, record storage.Record, err error) {
	if record.Found {
		var stored *storev1.Entity
		if stored, d.err = records.DecodeEntity(record.Value); d.err == nil {
			d.record = change.Entity{State: stored.GetState(), Reminders: stored.GetReminders()}
		}
	}
	s := e.shard
	s.mu.Lock()
	defer s.unlockAndAnswer()
	d.loaded = true
	e.busy = false
	e.keepLoadRoom(int32(d.size()))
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

// keepLoadRoom gives up all but so much. The caller holds the shard's mutex.
func (e *entity) keepLoadRoom(size int32) {
	if e.loadRoom != size {
		e.host.loads.Give(int64(e.loadRoom - size))
		e.loadRoom = size
	}
}
