package entity

import (
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Most IDs are new. So a call's receipts are looked for as it is queued, while its key loads or has earlier turns, and
// its own turn need not wait for the store. Only their absence is trusted, and only if no turn of the key has made one
// since: that removes the look from the shard's map. In any other case the turn reads them itself.

// look is the reading of one call's receipts.
type look struct {
	call  *call
	shard *shard
	keys  []storage.Key
	left  atomic.Int32 // reads
	found atomic.Bool  // or could not be read
	ended bool         // guarded by the shard's mutex
}

// receiptName tells apart the receipts of a shard.
type receiptName struct{ key, item string }

func nameOf(receipt storage.Key) receiptName { return receiptName{receipt.ID, receipt.Item} }

// onRead takes the shard's mutex.
func (l *look) onRead(record storage.Record, err error) {
	if record.Found || err != nil {
		l.found.Store(true)
	}
	if l.left.Add(-1) > 0 {
		return
	}
	c, s := l.call, l.shard
	s.mu.Lock()
	defer s.unlockAndAnswer()
	l.ended = true
	if c.look == l {
		s.advance(c.entity)
	}
}

// The caller of each method below holds the shard's mutex.

// beginLook leaves alone a store that is the bottleneck, since many calls then have no turn.
func (s *shard) beginLook(c *call) {
	if c.id == "" || s.kind.volatile || s.kind.client.Congested() {
		return
	}
	l := &look{call: c, shard: s, keys: c.receiptKeys()}
	name := nameOf(l.keys[0])
	if s.looks[name] != nil || s.receipts[name] != nil {
		return
	}
	if s.looks == nil {
		s.looks = map[receiptName]*look{}
	}
	s.looks[name] = l
	c.look = l
	l.left.Store(int32(len(l.keys)))
	onRead := l.onRead
	for _, key := range l.keys {
		s.kind.client.Load(key, onRead)
	}
}

// endLook is for a call that leaves its queue. It reports whether the call's ID is known to be new.
func (s *shard) endLook(c *call) (isNew bool) {
	l := c.look
	c.look = nil
	if l == nil || s.looks[nameOf(l.keys[0])] != l {
		return false
	}
	delete(s.looks, nameOf(l.keys[0]))
	return l.ended && !l.found.Load()
}

// noteReceipt keeps one until its commit has settled.
func (s *shard) noteReceipt(r *change.Receipt) {
	if s.receipts == nil {
		s.receipts = map[receiptName]*storev1.Receipt{}
	}
	s.receipts[nameOf(r.Key)] = r.Record
	delete(s.looks, nameOf(r.Key))
}
