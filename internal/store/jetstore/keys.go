package jetstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// The most that may be written to an ID's records while they are listed. Past that the listing begins again.
const (
	changeCount = 100_000
	changeBytes = 16 << 20
)

func (b *backend) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	return call(ctx, b, func() ([]storage.Key, error) {
		filter := b.partition(r.Partition) + "*.*.*"
		if r.ID != "" {
			filter = b.partition(r.Partition) + "*." + token(r.ID) + ".*"
		} else if r.Table != storage.Writers { // which are few, and are listed all the time
			return b.firstKeys(ctx, r)
		}
		entries, err := b.snapshot(ctx, filter)
		if err != nil {
			return nil, err
		}
		var keys []storage.Key
		for subject, e := range entries {
			if e.Found {
				key, err := b.key(subject)
				if err != nil {
					return nil, err
				}
				keys = append(keys, key)
			}
		}
		keys = sortedAfter(keys, r)
		if r.Limit > 0 {
			keys = keys[:min(len(keys), r.Limit)]
		}
		return keys, nil
	})
}

func sortedAfter(keys []storage.Key, r storage.Range) []storage.Key {
	after := storage.Key{Partition: r.Partition, ID: r.AfterID, Item: r.AfterItem}
	keys = slices.DeleteFunc(keys, func(key storage.Key) bool { return key.Compare(after) <= 0 })
	slices.SortFunc(keys, storage.Key.Compare)
	return keys
}

// snapshot returns what a filter matched at one instant. It may leave out the values.
func (b *backend) snapshot(ctx context.Context, filter string) (map[string]entry, error) {
	if a, err := b.latest(ctx, filter); err == nil && !a.partial {
		return a.entries, nil
	} else if err != nil && !errors.Is(err, errTooMany) {
		return nil, err
	}
	for tries, began := 0, time.Now(); ; tries++ {
		entries, err := b.largeSnapshot(ctx, filter)
		if !errors.Is(err, errTooMany) || time.Since(began) > maxWait || !pause(ctx, tries) {
			return entries, err
		}
	}
}

// largeSnapshot reads the subjects a few at a time, and then, in one answer, all that has been written to them
// since it began. The result is of the instant of that answer. After errTooMany it is worth another try.
func (b *backend) largeSnapshot(ctx context.Context, filter string) (map[string]entry, error) {
	began := time.Now()
	start, err := b.latest(ctx)
	if err != nil {
		return nil, err
	}
	subjects, err := b.subjects(ctx, filter)
	if err != nil {
		return nil, err
	}
	entries, newest := make(map[string]entry, len(subjects)), uint64(0)
	if err := b.each(ctx, subjects, func(subject string, e entry) {
		e.Value = nil
		entries[subject], newest = e, max(newest, e.sequence)
	}); err != nil {
		return nil, err
	}
	if newest <= start.upTo && time.Since(began) < tombstoneTTL {
		return entries, nil // they are as they were at the start
	}
	var changes *answer
	behind := 0
	if err := b.retry(ctx, func(silence time.Duration) (err error) {
		request := directRequest{NextFor: filter, From: start.upTo + 1, Batch: changeCount, MaxBytes: changeBytes}
		switch changes, err = b.direct(ctx, request, silence); {
		case err != nil:
			return err
		case changes.partial || behind > 8: // the newest may have expired
			return errTooMany
		case newest > max(changes.last, start.upTo):
			behind++
			return errBehind
		}
		return nil
	}); err != nil {
		return nil, err
	}
	b.observe(changes.last)
	maps.Copy(entries, changes.entries)
	if time.Since(began) < tombstoneTTL {
		return entries, nil
	}
	// A record may have been deleted since it was read, and its tombstone have expired.
	if subjects, err = b.subjects(ctx, filter); err != nil {
		return nil, err
	}
	left := make(map[string]entry, len(subjects))
	for _, subject := range subjects {
		left[subject] = entries[subject]
	}
	_, err = b.latest(ctx)
	return left, err
}
