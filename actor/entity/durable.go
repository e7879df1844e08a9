package entity

import (
	"cmp"
	"fmt"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// reminderSize is about how much memory a reminder takes.
const reminderSize = 256

// durableState is a durable entity as its last turn left it, which the store may not have yet. Its turn owns it.
// The state is kept encoded and each turn decodes its own, so that a failed one leaves nothing to undo.
type durableState struct {
	chain  storeclient.Chain
	loaded bool
	err    error // why its record cannot be used
	record change.Entity
	state  *encodedState // that of record, upgraded and checked, or nil until a turn needs it
	places places
	purge  *purge // nil unless this host has begun to sweep
	// resolved says that a Retry or a Drop has had its turn, and may not have been committed.
	resolved  bool
	largeBody int32 // the size of a reminder's body for which there was no room, or zero
}

// durable is for a turn of a durable kind.
func (t *turn) durable() *durableState { return t.entity.state.(*durableState) }

func (d *durableState) rest() (worthKeeping bool) {
	if d.state != nil {
		d.state.spare = nil
	}
	return d.err == nil
}

func (d *durableState) pins() bool { return false }

func (d *durableState) size() int {
	size := len(d.record.State.GetData()) + reminderSize*len(d.record.Reminders)
	if d.state != nil && d.state.isApart() {
		size += len(d.state.data)
	}
	return size
}

func (d *durableState) drop(*kind) (lostReminders int) { return 0 }

func (d *durableState) run(t *turn) error {
	c := t.call
	switch {
	case c.resolvesStuck():
		d.resolved = true
		return t.resolveStuck()
	case c.op == opBuiltin:
		return d.runBuiltin(t)
	case c.op == opSweep:
		return d.sweep(t)
	}
	if c.op == opWork {
		if !c.stay.Lasts() {
			return errSkipped
		}
		t.needEffects().stored.Writes = c.stay.clear()
	}
	if c.isStored() {
		if wanted, err := t.takeDelivery(); !wanted || err != nil {
			return err
		}
	}
	h, err := t.findHandler()
	if err = cmp.Or(err, d.err); err != nil {
		return err
	}
	if c.id != "" && !c.isNew && !h.view {
		if repeated, err := t.isRepeat(h); repeated || err != nil {
			return err
		}
	}
	return d.runHandler(t, h)
}

// runHandler leaves in t.next the state that the handler has changed, if it has.
func (d *durableState) runHandler(t *turn, h *handler) (err error) {
	of := t.host.state
	if d.state == nil {
		if d.state, err = of.adopt(d.record.State); err != nil {
			return err
		}
	}
	state, err := of.decode(d.state)
	if err == nil {
		t.noteBegun()
		state, err = t.handle(h, state)
	}
	if err != nil || h.view && t.host.kind.rt.TestScheduler == nil {
		return err
	}
	deleted, err := t.checkDelete(state)
	if !deleted {
		t.next, err = of.encode(d.state, state)
	}
	switch {
	case err != nil || t.next == nil && !deleted:
		return err
	case h.view:
		return t.changedInView()
	case len(t.host.indexes) > 0:
		return d.places.find(t.host, d.state, t.next)
	}
	return nil
}

func (d *durableState) finish(t *turn) {
	if t.call.isStored() && t.err != nil && !isPanic(t.err) && t.host.ctx.Reached(core.Cancel) {
		t.err = errSkipped // the fault may be the host's end, and not the delivery's
	}
	t.answerStep()
	t.commit(d)
}

// readCurrent reads one of the entity's records, once its earlier turns have had their say.
func (t *turn) readCurrent(key storage.Key) (record storage.Record, err error) {
	ctx := t.host.ctx.Public()
	if err = t.sync(ctx); err == nil {
		record, err = t.host.kind.client.Get(ctx, key)
	}
	if err != nil {
		err = fmt.Errorf("%w: %w", errSkipped, err)
	}
	return record, err
}
