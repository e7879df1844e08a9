package jetstore

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const markTTL = time.Minute

// markedChanges visits some of the records that have been written under a prefix after the sequence since. Such an
// answer does not say how far its server has come, so this first writes a mark, which the answer must reach, to a
// partition under the prefix.
func (b *backend) markedChanges(
	ctx context.Context, prefix string, p storage.Partition, since uint64, visit func(key storage.Key, found bool),
) (changes *answer, _ error) {
	sequence, err := b.writeMark(ctx, p)
	if err != nil {
		return nil, err
	}
	if sequence <= since {
		return nil, ErrLost
	}
	request := directRequest{NextFor: prefix + ">", From: since + 1, Batch: changeCount, MaxBytes: changeBytes}
	err = b.retry(ctx, func(silence time.Duration) (err error) {
		changes, err = b.direct(ctx, request, silence)
		if err == nil && !changes.partial && changes.last < sequence {
			return errBehind
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for subject, e := range changes.entries {
		key, err := b.key(subject)
		if err == nil {
			visit(key, e.Found)
		} else if e.Found && !strings.HasSuffix(subject, "."+markToken) {
			return nil, err
		}
	}
	b.observe(changes.last)
	return changes, nil
}

// writeMark returns the mark's sequence. Unlike a commit, a mark can be sent again when its answer is lost.
func (b *backend) writeMark(ctx context.Context, p storage.Partition) (uint64, error) {
	mark := replacement(b.mark(p))
	setTTL(mark, markTTL)
	for wait := b.newWait(); ; {
		sequence, err := b.send(ctx, []*nats.Msg{mark})
		if err == nil || errors.Is(err, storage.ErrRefused) || errors.Is(err, ErrLost) {
			return sequence, err
		}
		if err := wait.after(ctx, err); err != nil {
			return 0, err
		}
	}
}
