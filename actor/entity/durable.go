package entity

import (
	"bytes"
	"cmp"
	std "context"
	"crypto/sha256"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/storage"
	"github.com/vertigo/vertigo/internal/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// receiptLife is longer than is promised, so that clocks which differ cannot cut it short.
const receiptLife = 25 * time.Hour

// image is a durable entity as its last turn left it, which the store may not have yet. Its turn owns it.
// The state is kept encoded and each turn decodes its own, so that a failed one leaves nothing to undo.
type image struct {
	chain     storeclient.Chain
	err       error               // why its record cannot be used
	state     *storev1.State      // nil for the zero value
	reminders []*storev1.Reminder // replaced, and never changed
	written   *storev1.State      // as its record has it, which an upgrade alone does not change
	adopted   bool                // state has been upgraded and checked
	spare     any                 // state, decoded ahead for the next turn, or nil

	receipts map[string]*storev1.Receipt // that wait for their commit, by Item; guarded by the shard's mutex
	delivery *call                       // that has the key and has not ended its turn, or nil; likewise
}

// outcome is what a turn's handler has left, ready to commit.
type outcome struct {
	changed bool
	state   *storev1.State
	spare   any
}

// load's caller holds the shard's mutex, and has marked e as busy.
func (s *shard) load(e *entity) {
	im := &image{chain: storeclient.Chain{Lease: s.kind.client.Lease()}}
	if s.route != nil { // its turns can commit only for as long as the shard is this node's
		im.chain.Lease = s.route.lease
	}
	s.kind.client.Load(s.location(e.key).in(storage.Entities, ""), func(record storage.Record, err error) {
		if record.Found {
			var stored storev1.Entity
			if im.err = decodeRecord(record.Value, &stored); im.err == nil {
				im.state, im.reminders, im.written = stored.GetState(), stored.GetReminders(), stored.GetState()
			}
		}
		s.mu.Lock()
		defer s.unlock()
		if e.busy = false; err == nil {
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

func (t *turn) runDurable() (*outcome, error) {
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
	h, err := t.admit()
	if err = cmp.Or(err, im.err); err != nil {
		return nil, err
	}
	if c.id != "" && !h.view {
		if repeated, err := t.isRepeat(); repeated || err != nil {
			return nil, err
		}
	}
	state, err := im.decode(t.host.state)
	if err == nil {
		state, err = t.handle(h, state)
	}
	checksView := h.view && t.host.kind.rt.TestScheduler != nil
	if err != nil || h.view && !checksView || t.isDeleted() {
		return nil, err
	}
	next := new(outcome)
	if next.state, err = t.host.state.encode(state); err != nil {
		return nil, err
	}
	next.changed = (next.state == nil) != (im.state == nil) || !bytes.Equal(next.state.GetData(), im.state.GetData())
	switch {
	case next.changed && h.view:
		return nil, t.changedInView()
	case next.changed: // now, so that what could not be loaded again is never stored
		next.spare, err = t.host.state.decode(next.state)
	}
	return next, err
}

func (t *turn) isDeleted() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.effects != nil && t.effects.deleted
}

// decode returns a state for one turn to keep.
func (im *image) decode(of stateType) (any, error) {
	if !im.adopted {
		state, err := of.adopt(im.state)
		if err != nil {
			return nil, err
		}
		im.state, im.adopted = state, true
	}
	if spare := im.spare; spare != nil {
		im.spare = nil
		return spare, nil
	}
	return of.decode(im.state)
}

func bodyDigest(c *call) []byte {
	sum := sha256.Sum256(c.body.data)
	return sum[:]
}

// readReceipt returns nil if there is none.
func readReceipt(ctx std.Context, client *storeclient.Client, key storage.Key) (*storev1.Receipt, error) {
	record, err := client.Get(ctx, key)
	if err != nil || !record.Found {
		return nil, err
	}
	receipt := new(storev1.Receipt)
	if err := proto.Unmarshal(record.Value, receipt); err != nil {
		return nil, fmt.Errorf("%w: the ID's receipt is damaged: %w", ErrSchema, err)
	}
	return receipt, nil
}

// isRepeat reports whether the call's ID has had its turn, and then takes that one's reply.
// A receipt leaves the image only once the store has it, so one of the two looks finds it.
func (t *turn) isRepeat() (_ bool, err error) {
	c, s := t.call, t.call.shard
	key := s.location(c.key).receipt(handledMark, c.to.method, c.id)
	s.mu.Lock()
	receipt := t.entity.image.receipts[key.Item]
	s.mu.Unlock()
	if receipt == nil {
		receipt, err = readReceipt(t.host.ctx.Public(), s.kind.client, key)
	}
	switch {
	case receipt == nil:
		return false, err
	case !bytes.Equal(receipt.GetDigest(), bodyDigest(c)):
		return true, ErrIDReused
	}
	t.reply = storedValue(receipt.GetEncoding(), receipt.GetReply())
	return true, nil
}
