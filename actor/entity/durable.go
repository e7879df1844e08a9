package entity

import (
	"cmp"
	"fmt"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// durableState is a durable entity as its last turn left it, which the store may not have yet. Its turn owns it.
// The state is kept encoded and each turn decodes its own, so that a failed one leaves nothing to undo.
type durableState struct {
	chain     storeclient.Chain
	err       error               // why its record cannot be used
	record    *storev1.State      // nil until a turn has changed the state
	state     *encodedState       // record, upgraded and checked, or nil until a turn needs that
	reminders []*storev1.Reminder // replaced, and never changed

	receipts map[string]*storev1.Receipt // that wait for their commit, by Item; guarded by the shard's mutex
	delivery *call                       // that has the key and has not ended its turn, or nil; likewise
}

// load's caller holds the shard's mutex, and has marked e as busy.
func (s *shard) load(e *entity) {
	im := &durableState{chain: storeclient.Chain{Lease: s.kind.client.Lease()}}
	if s.route != nil { // its turns can commit only for as long as the shard is this node's
		im.chain.Lease = s.route.lease
	}
	s.kind.client.Load(s.location(e.key).in(storage.Entities, ""), func(record storage.Record, err error) {
		if record.Found {
			var stored storev1.Entity
			if im.err = decodeRecord(record.Value, &stored); im.err == nil {
				im.record, im.reminders = stored.GetState(), stored.GetReminders()
			}
		}
		s.mu.Lock()
		defer s.unlockAndAnswer()
		e.busy = false
		if err == nil {
			e.image = im
		} else {
			for c := range e.queue.All() {
				s.refuse(c, fmt.Errorf("loading the entity: %w", err))
			}
		}
		s.advance(e)
		s.pump()
	})
}

// runDurable returns the state that the turn leaves, or nil if it has not changed that.
func (t *turn) runDurable() (*encodedState, error) {
	c, im := t.call, t.entity.image
	switch c.op {
	case opRetry, opDrop:
		return nil, t.resolveStuck()
	case opDeliver, opRemind:
		if wanted, err := t.takeDelivery(); !wanted || err != nil {
			return nil, err
		}
	default:
	}
	h, err := t.findHandler()
	if err = cmp.Or(err, im.err); err != nil {
		return nil, err
	}
	if c.id != "" && !h.view {
		if repeated, err := t.isRepeat(h); repeated || err != nil {
			return nil, err
		}
	}
	state, err := im.decode(t.host.state)
	if err == nil {
		state, err = t.handle(h, state)
	}
	if err != nil || h.view && t.host.kind.rt.TestScheduler == nil {
		return nil, err
	}
	if deleted, err := t.checkDelete(state); deleted {
		return nil, err
	}
	next, err := t.host.state.encode(im.state, state)
	if next != nil && h.view {
		return nil, t.changedInView()
	}
	return next, err
}

// decode returns a state for one turn to keep.
func (im *durableState) decode(of stateType) (_ any, err error) {
	if im.state == nil {
		if im.state, err = of.adopt(im.record); err != nil {
			return nil, err
		}
	}
	return of.decode(im.state)
}
