package jetstore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vertigo/vertigo/internal/storage"
)

// conflictTries is how often a batch is sent whose conditions hold and which the server finds in conflict. It
// takes about a second, which is longer than a server is late in removing an expired message.
const conflictTries = 15

// Commit differs from a batch in its conditions. The server compares a subject's last sequence, while a record that
// is deleted or has expired has version zero even if a message is still there.
func (b *backend) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	return call(b, func() (uint64, error) {
		if len(writes) > b.batchLimit {
			return 0, fmt.Errorf("%w: it has %d writes, and the server takes %d: %s", storage.ErrRefused, len(writes), b.batchLimit, raiseBatchLimit)
		}
		expected := make([]uint64, len(writes))
		var fenced, expires bool
		for i := range writes {
			if w := &writes[i]; w.Conditional {
				expected[i] = w.Version &^ expiring
				fenced, expires = fenced || w.Version != 0, expires || w.Version&expiring != 0
			}
		}
		// Only the version of an existing record ties a commit to this stream.
		if !fenced {
			if _, err := b.latest(ctx); err != nil {
				return 0, refuseIfLost(err)
			}
		}
		if expires {
			if err := b.checkConditions(ctx, writes, expected); err != nil {
				return 0, refuseIfLost(err)
			}
		}
		last, err := b.commit(ctx, writes, expected)
		if err == nil && !fenced {
			_, err = b.latest(ctx)
		}
		version := last - uint64(len(writes)-1)
		if writes[0].TTL != 0 {
			version |= expiring
		}
		return version, err
	})
}

// refuseIfLost is for an error after which nothing can be applied.
func refuseIfLost(err error) error {
	if errors.Is(err, ErrLost) {
		return fmt.Errorf("%w: %w", storage.ErrRefused, err)
	}
	return err
}

// commit returns the sequence of the last write. Besides a tombstone, a write to the same subject that is being
// replicated makes the server report a conflict where the condition holds.
func (b *backend) commit(ctx context.Context, writes []storage.Write, expected []uint64) (uint64, error) {
	for tries, repeats := 0, 0; ; tries++ {
		last, conflict := b.sendBatch(ctx, writes, expected)
		if !errors.Is(conflict, storage.ErrConflict) {
			return last, conflict
		}
		before := slices.Clone(expected)
		if err := b.checkConditions(ctx, writes, expected); errors.Is(err, ErrLost) {
			return 0, refuseIfLost(err)
		} else if err != nil || tries == conflictTries {
			return 0, conflict
		}
		if slices.Equal(before, expected) {
			if repeats++; !pause(ctx, repeats) {
				return 0, conflict
			}
		}
	}
}

// checkConditions returns ErrConflict unless they all hold, and updates the sequences that stand for them.
func (b *backend) checkConditions(ctx context.Context, writes []storage.Write, expected []uint64) error {
	var subjects []string
	var places []int
	for i := range writes {
		if writes[i].Conditional {
			subjects, places = append(subjects, b.subject(writes[i].Key)), append(places, i)
		}
	}
	entries, err := b.entries(ctx, subjects)
	if err != nil {
		return err
	}
	for n, i := range places {
		e := entries[subjects[n]]
		if e.Version != writes[i].Version {
			return storage.ErrConflict
		}
		expected[i] = e.sequence
	}
	return nil
}
