package entity

import (
	std "context"
	"fmt"
	"slices"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// A purge begins with a turn that deletes the state, and leaves one reminder with no name, which is due. While an
// entity has that, each call that is about to have its turn lets a turn of opSweep go first. Those remove the other
// records a page at a time, and at last the reminder. So after a crash or a move, any call or the reminder itself resumes it.

// A step reads pages until it has something to remove, but no more than sweepPages.
const (
	sweepPages   = 16
	sweepRecords = 512
	sweepBytes   = 4 << 20
)

// Purge erases an entity: its state and reminders, the sends that wait for it or are parked, the replies that it
// remembers, its entries in indexes, and its states that wait for a feed. Feeds get a deletion. What it has sent stands.
// Until its IDs expire, a call that repeats one fails with [ErrPurged]. Any other finds a new entity.
//
// It needs a host, whose interceptors see the method "Purge". It works on a state that cannot be read too, unless
// a later release has written that. It may take several commits, during which the key has no other turn. Once the first
// has been made, it goes on even if the caller or the process does not; to call it again is safe, and waits for that.
// To purge a key that has nothing is no error.
func (k Kind[S]) Purge(ctx std.Context, key string) error {
	to := newTarget(k.id, purgeMethod)
	if err := requestBuiltin(ctx, to, key, nil); err != nil || k.id.volatile {
		return err
	}
	err := requestBuiltin(ctx, to, key, []byte("await"))
	if failed, isCall := err.(*eventbus.Error); isCall { //nolint:errorlint // it is the call's own
		return to.fail(true, failed.Err)
	}
	return err
}

// purge is how far this host has got with one. The entity's turn owns it.
type purge struct {
	rest []storage.Range // that are still to be read; nil before the first step
	// feeds are the IDs of those from which it has removed a change.
	feeds []string
}

func (d *durableState) isPurging() bool {
	return len(d.record.Reminders) == 1 && len(d.record.Reminders[0].GetName()) == 0
}

// beginPurge stamps the reminder after every send that the inbox has, whatever the clocks of their nodes. So a send that
// is stored after a crash, and before the purge resumes, is not lost.
func (d *durableState) beginPurge(ctx std.Context, t *turn) error {
	client := t.host.kind.client
	if err := client.CatchUp(ctx); err != nil {
		return fmt.Errorf("%w: %v", ErrNotCommitted, err) //nolint:errorlint // its ErrUnknown would say that the turn wrote something
	}
	rest := t.call.location().All(storage.Inboxes)
	rest.Limit = clearPage
	for more := true; more; {
		keys, err := client.Keys(ctx, rest)
		if err != nil {
			return err
		}
		for _, key := range keys {
			client.Observe(records.TimeOf(key.Item))
			rest = rest.After(key)
		}
		more = len(keys) == rest.Limit
	}
	if err := d.overwrite(ctx, t, nil); err != nil {
		return err
	}
	marker := &storev1.Reminder{Due: time.Now().UnixMicro(), Id: []byte(client.Stamp())}
	return t.whileOpen(func() error {
		t.needEffects().deleted = true
		d.forgetAll(t)
		d.editReminders(t).Set(change.NewReminder(marker, &storev1.Message{Format: records.Format}))
		return nil
	})
}

// pushSweep puts the next step ahead of the entity's calls. The caller holds the shard's mutex, as does that of failSweep.
func (s *shard) pushSweep(e *entity) *call {
	c := &call{op: opSweep, to: newTarget(s.kind.kindID, purgeMethod), key: e.key, from: e.host.ctx, shard: s}
	s.pushFirst(e, c, e.host)
	return c
}

// failSweep ends the calls that wait behind a step which has failed, or the next would follow with no pause.
func (s *shard) failSweep(step *call) {
	for c := range step.entity.queue.All() {
		s.refuse(c, fmt.Errorf("purging the entity: %w", step.turn.err))
	}
}

// sweep is one step.
func (d *durableState) sweep(t *turn) error {
	if !d.isPurging() {
		return nil
	}
	ctx, x := t.host.ctx.Public(), t.needEffects()
	if err := t.sync(ctx); err != nil {
		return err
	}
	if d.purge == nil {
		d.purge = &purge{rest: t.rangesToPurge()}
	}
	p, began := d.purge, records.TimeOf(string(d.record.Reminders[0].GetId()))
	for pages := 0; len(p.rest) > 0; pages++ {
		if pages == sweepPages || len(x.stored.Purged) > 0 {
			return nil
		}
		page, err := t.host.kind.client.Scan(ctx, p.rest[0], sweepBytes)
		if err != nil {
			d.purge = nil
			return err
		}
		for _, entry := range page.Entries {
			p.take(t, entry, began)
			p.rest[0] = p.rest[0].After(entry.Key)
		}
		if !page.More {
			p.rest = p.rest[1:]
		}
	}
	if len(x.stored.Purged) == 0 { // so all that it has removed is durable
		t.call.shard.forgetPurged(t.entity, began, p.feeds)
		t.host.kind.registry.inboxes.Recount(t.call.location())
		d.purge = nil
		d.forgetAll(t)
	}
	return nil
}

// rangesToPurge takes the shard's mutex.
func (t *turn) rangesToPurge() (ranges []storage.Range) {
	s, at := t.call.shard, t.call.location()
	for _, table := range []storage.Table{storage.Inboxes, storage.Stuck, storage.Bodies, storage.Receipts} {
		ranges = append(ranges, at.All(table))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.projections.ledger != nil { // else the shard has been lost, and the step fails
		for _, p := range s.projections.ledger.All() {
			if p.IsFeed {
				ranges = append(ranges, s.id.Changes(p.ID))
			}
		}
	}
	for i := range ranges {
		ranges[i].Limit = sweepRecords
	}
	return ranges
}

// take has the turn remove a record, unless that is to stay. A workflow that waits for a send is told.
func (p *purge) take(t *turn, entry storage.Entry, began uint64) {
	const why = "the call has been dropped, since its entity was purged"
	switch entry.Key.Table {
	case storage.Inboxes:
		if records.TimeOf(entry.Key.Item) > began {
			return
		}
		send, _ := records.DecodeMessage(entry.Value) // nobody can be told of a damaged one
		t.answerDropped(send, why)
	case storage.Stuck:
		stuck, _ := records.DecodeStuck(entry.Value) // likewise
		t.answerDropped(stuck.GetMessage(), why)
	case storage.Changes:
		stored, _ := records.DecodeChange(entry.Value) // a damaged one may be any key's
		if string(stored.GetKey()) != t.call.key || stored.GetState() == nil {
			return
		}
		if !slices.Contains(p.feeds, entry.Key.ID) {
			p.feeds = append(p.feeds, entry.Key.ID)
		}
	default:
	}
	x := &t.needEffects().stored
	x.Purged = append(x.Purged, entry)
}

// forgetPurged takes the mutex, and drops what memory has of the sends and changes that have been removed.
func (s *shard) forgetPurged(e *entity, began uint64, feeds []string) {
	s.updateDeliveries(func() {
		s.waitAnew(e)
		s.deliveries.Forget(e.key, began)
		for _, f := range s.followedFeeds() {
			if slices.Contains(feeds, f.id) {
				f.queue.Close(s.id.Index)
				f.queue.Open(s.id.Index, true)
			}
		}
	})
}

// purge is all of one for a volatile entity.
func (m *volatileState) purge(t *turn) error {
	return t.handleBuiltin(new(handler), func(std.Context) error {
		return t.whileOpen(func() error {
			m.state = nil
			m.forgetAll(t)
			for id := range m.receipts {
				m.receipts[id] = remembered{purged: true}
			}
			return nil
		})
	})
}
