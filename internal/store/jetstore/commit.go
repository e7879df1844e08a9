package jetstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// conflictTries is how often a batch is sent whose conditions hold and which the server finds in conflict. It
// takes about a second, which is longer than a server is late in removing an expired message.
const conflictTries = 28

// condition is a write's condition. It differs from the server's, which compares a subject's last sequence: a record
// that is deleted or has expired has version zero even if a message is still there, and the expirer's copy of a
// record keeps its version.
type condition struct {
	msg               *nats.Msg
	version, sequence uint64
}

// commit has all that it needs of the writes, since it may outlive its caller's wait.
type commit struct {
	messages    []*nats.Msg
	conditions  []condition
	needsExpiry []string // subjects
}

func (b *backend) prepare(writes []storage.Write) *commit {
	c := &commit{messages: make([]*nats.Msg, len(writes))}
	for i := range writes {
		w := &writes[i]
		msg := b.message(w)
		c.messages[i], msg.Data = msg, bytes.Clone(msg.Data)
		if w.Conditional {
			c.conditions = append(c.conditions, condition{msg, w.Version, w.Version &^ expiring})
		}
		if needsExpiry(w) {
			c.needsExpiry = append(c.needsExpiry, msg.Subject)
		}
	}
	return c
}

func (b *backend) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	c := b.prepare(writes)
	last, err := call(ctx, b, func() (uint64, error) { return b.commit(ctx, c) })
	if err != nil {
		return 0, err
	}
	version := last - uint64(len(writes)-1)
	if writes[0].TTL != 0 {
		version |= expiring
	}
	return version, nil
}

// commit returns the sequence of the last write.
func (b *backend) commit(ctx context.Context, c *commit) (last uint64, err error) {
	if len(c.messages) > b.batchLimit {
		return 0, fmt.Errorf("%w: it has %d writes, and the server takes %d: %s", storage.ErrRefused, len(c.messages), b.batchLimit, raiseBatchLimit)
	}
	// Only the version of an existing record ties a commit to this stream.
	fenced := slices.ContainsFunc(c.conditions, func(c condition) bool { return c.version != 0 })
	if !fenced {
		_, err = b.latest(ctx)
	} else if slices.ContainsFunc(c.conditions, func(c condition) bool { return c.version&expiring != 0 }) {
		_, err = b.check(ctx, c.conditions)
	}
	if err != nil {
		return 0, refuseIfFinal(err)
	}
	if last, err = b.apply(ctx, c); !errors.Is(err, storage.ErrConflict) && !errors.Is(err, storage.ErrRefused) {
		b.expireLater(c.needsExpiry...)
	}
	if err == nil && !fenced {
		_, err = b.latest(ctx)
	}
	return last, err
}

// refuseIfFinal is for an error after which nothing can be applied.
func refuseIfFinal(err error) error {
	if errors.Is(err, ErrLost) || errors.Is(err, errFault) {
		return fmt.Errorf("%w: %w", storage.ErrRefused, err)
	}
	return err
}

// apply sends a commit until the server's verdict is about its conditions. Besides a tombstone, a write to the same
// subject that is being replicated makes the server report a conflict where they hold.
func (b *backend) apply(ctx context.Context, c *commit) (uint64, error) {
	for tries, repeats := 0, 0; ; tries++ {
		for _, condition := range c.conditions {
			expect(condition.msg, condition.sequence)
		}
		last, conflict := b.send(ctx, c.messages)
		if !errors.Is(conflict, storage.ErrConflict) {
			return last, conflict
		}
		moved, err := b.check(ctx, c.conditions)
		if errors.Is(err, ErrLost) {
			return 0, refuseIfFinal(err)
		} else if err != nil || tries == conflictTries {
			return 0, conflict
		}
		if !moved {
			repeats++
			if conflictPauses.Sleep(ctx, repeats) != nil {
				return 0, conflict
			}
		}
	}
}

// check returns ErrConflict unless the conditions all hold. It updates their sequences, and reports whether any moved.
func (b *backend) check(ctx context.Context, conditions []condition) (moved bool, _ error) {
	subjects := make([]string, len(conditions))
	for i, c := range conditions {
		subjects[i] = c.msg.Subject
	}
	entries, err := b.entries(ctx, subjects)
	if err != nil {
		return false, err
	}
	for i, subject := range subjects {
		c, e := &conditions[i], entries[subject]
		if e.Version != c.version {
			return false, storage.ErrConflict
		}
		moved, c.sequence = moved || c.sequence != e.sequence, e.sequence
	}
	return moved, nil
}
