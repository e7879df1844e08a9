package entity

import (
	"bytes"
	std "context"
	"crypto/sha256"
	"errors"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/reply"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// newReceipt returns one for a body of that type.
func newReceipt(of *codec.Type, body []byte) *storev1.Receipt {
	digest := sha256.Sum256(body)
	return &storev1.Receipt{Digest: digest[:], Fingerprint: of.Fingerprint(body)}
}

// isFor reports whether a receipt is for that body, as this or another version of its type wrote it.
func isFor(receipt *storev1.Receipt, of *codec.Type, body []byte) bool {
	digest := sha256.Sum256(body)
	switch {
	case bytes.Equal(receipt.GetDigest(), digest[:]):
		return true
	case len(receipt.GetFingerprint()) > 0:
		return bytes.Equal(receipt.GetFingerprint(), of.Fingerprint(body))
	}
	return of.IsRepeatOf(receipt.GetDigest(), body)
}

// firstReceipt returns the first of those keys' receipts that there is, or nil, and its index.
func firstReceipt(ctx std.Context, client *storeclient.Client, keys ...storage.Key) (*storev1.Receipt, int, error) {
	found, err := client.GetEach(ctx, keys...)
	for i, record := range found {
		if record.Found {
			receipt, err := records.DecodeReceipt(record.Value)
			return receipt, i, err
		}
	}
	return nil, 0, err
}

// receiptKeys returns where a turn looks for its call's ID.
func (c *call) receiptKeys() []storage.Key {
	at := c.location()
	handled := at.Handled(c.to.method, c.id)
	if c.isStored() { // of two sends that have raced with one ID, the first to arrive counts
		return []storage.Key{handled}
	}
	return []storage.Key{handled, records.SentOf(handled)}
}

// isRepeat reports whether the call's ID has had its turn, and then takes that one's reply. It fails if the ID has had
// another body, even in a send that still waits. A receipt leaves memory only once the store has it, so one of the
// two looks finds it.
func (t *turn) isRepeat(h *handler) (_ bool, err error) {
	c, s := t.call, t.call.shard
	keys := c.receiptKeys()
	s.mu.Lock()
	receipt := s.receipts[nameOf(keys[0])]
	s.mu.Unlock()
	index := 0
	if receipt == nil {
		receipt, index, err = t.readReceipt(keys)
	}
	switch {
	case receipt == nil || err != nil:
		return false, err
	case receipt.GetPurged() && c.isStored(): // it counts as a repeat, and nobody waits to be told
		return true, nil
	case receipt.GetPurged():
		return true, ErrPurged
	case !isFor(receipt, h.body, c.body.data):
		return true, ErrIDReused
	case index > 0: // this turn takes the place of the send's
		return false, nil
	}
	t.reply = storedValue(receipt.GetEncoding(), receipt.GetReply())
	return true, t.interceptRepeat()
}

// readReceipt is firstReceipt for as long as the turn's requester waits, if it has one.
func (t *turn) readReceipt(keys []storage.Key) (*storev1.Receipt, int, error) {
	c, k := t.call, t.host.kind
	if c.op != opRequest {
		return firstReceipt(t.host.ctx.Public(), k.client, keys...)
	}
	ctx, cancel := std.WithDeadline(t.host.ctx.Public(), k.rt.Time(c.race.Deadline))
	defer cancel()
	c.onAbort.Store((*func())(&cancel))
	if c.race.Has(reply.Ended) { // before that was stored
		return nil, 0, errSenderGone
	}
	receipt, index, err := firstReceipt(ctx, k.client, keys...)
	t.began = k.rt.Now() // a wait for the store is no part of its TurnLimit
	if errors.Is(err, std.DeadlineExceeded) && ctx.Err() != nil {
		err = eventbus.ErrTimeout
	}
	return receipt, index, err
}

// checkID tells a sender at once that its ID has had another body. It is the receiver that counts the send once.
func (c *call) checkID(ctx std.Context, client *storeclient.Client) error {
	if c.id == "" {
		return nil
	}
	at := c.location()
	receipt, _, err := firstReceipt(ctx, client, at.Handled(c.to.method, c.id), at.Sent(c.to.method, c.id))
	switch {
	case err != nil || receipt == nil:
		return err
	case receipt.GetPurged():
		return ErrPurged
	case !isFor(receipt, c.to.body, c.body.data):
		return ErrIDReused
	}
	return nil
}
