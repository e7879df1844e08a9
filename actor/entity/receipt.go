package entity

import (
	"bytes"
	std "context"
	"crypto/sha256"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// receiptLife is longer than is promised, so that clocks which differ cannot cut it short.
const receiptLife = 25 * time.Hour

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
	records, err := client.GetEach(ctx, keys...)
	for i, record := range records {
		if !record.Found {
			continue
		}
		receipt := new(storev1.Receipt)
		if err := proto.Unmarshal(record.Value, receipt); err != nil {
			return nil, i, fmt.Errorf("%w: the ID's receipt is damaged: %w", ErrSchema, err)
		}
		return receipt, i, nil
	}
	return nil, 0, err
}

// isRepeat reports whether the call's ID has had its turn, and then takes that one's reply. It fails if the ID has had
// another body, even in a send that still waits. A receipt leaves the image only once the store has it, so one of the
// two looks finds it.
func (t *turn) isRepeat(h *handler) (_ bool, err error) {
	c, s := t.call, t.call.shard
	at := s.location(c.key)
	keys := []storage.Key{at.receipt(handledMark, c.to.method, c.id)}
	if !c.isStored() { // of two sends that have raced with one ID, the first to arrive counts
		keys = append(keys, at.receipt(sentMark, c.to.method, c.id))
	}
	s.mu.Lock()
	receipt := t.entity.image.receipts[keys[0].Item]
	s.mu.Unlock()
	index := 0
	if receipt == nil {
		receipt, index, err = firstReceipt(t.host.ctx.Public(), s.kind.client, keys...)
	}
	switch {
	case receipt == nil:
		return false, err
	case !isFor(receipt, h.body, c.body.data):
		return true, ErrIDReused
	case index > 0: // this turn takes the place of the send's
		return false, nil
	}
	t.reply = storedValue(receipt.GetEncoding(), receipt.GetReply())
	return true, nil
}

// checkID tells a sender at once that its ID has had another body. It is the receiver that counts the send once.
func (c *call) checkID(ctx std.Context, client *storeclient.Client) error {
	if c.id == "" {
		return nil
	}
	at := locationOf(c.to.kind.name, c.key)
	receipt, _, err := firstReceipt(ctx, client, at.receipt(handledMark, c.to.method, c.id), at.receipt(sentMark, c.to.method, c.id))
	if receipt != nil && !isFor(receipt, c.to.body, c.body.data) {
		return ErrIDReused
	}
	return err
}
