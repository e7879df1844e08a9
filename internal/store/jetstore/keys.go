package jetstore

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// The most that may be written to an ID's records while they are listed. Past that the listing begins again.
const (
	changeCount = 100_000
	changeBytes = 16 << 20
)

// scan is one call of Keys or Scan.
type scan struct {
	storage.Range
	maxBytes int
	keysOnly bool
}

// atOnce reports whether the range is read as of one instant. The writers are few, and are listed all the time.
func (s scan) atOnce() bool { return s.ID != "" || s.Table == storage.Writers }

// isFirstPage reports whether the scan cannot be one that goes on from another.
func (s scan) isFirstPage() bool { return s.AfterID == "" && (!s.Backward || s.BeforeID == "") }

func (s scan) window() *window { return newWindow(s.Range, s.maxBytes, s.keysOnly) }

func (b *backend) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	return call(ctx, b, func() (keys []storage.Key, _ error) {
		page, err := b.scan(ctx, scan{Range: r, maxBytes: math.MaxInt, keysOnly: true})
		for _, e := range page.Entries {
			keys = append(keys, e.Key)
		}
		return keys, err
	})
}

// Scan holds one answer besides the page, since the server picks what an answer has by age and not by key.
func (b *backend) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	return call(ctx, b, func() (storage.Page, error) { return b.scan(ctx, scan{Range: r, maxBytes: maxBytes}) })
}

func (b *backend) scan(ctx context.Context, s scan) (storage.Page, error) {
	filter := b.partition(s.Partition) + "*.*.*"
	if s.ID != "" {
		filter = b.partition(s.Partition) + "*." + token(s.ID) + ".*"
	}
	// Most partitions fit in one answer. One that has an index, or has needed a second page, is unlikely to.
	if s.atOnce() && !b.indexes.isLong(s.Range) || !s.atOnce() && !s.keysOnly && s.isFirstPage() && !b.indexes.has(s.Partition) {
		if page, err := b.smallSnapshot(ctx, filter, s); !errors.Is(err, errTooMany) {
			return page, err
		}
	}
	if !s.atOnce() {
		return b.scanIndex(ctx, s)
	}
	for tries, began := 1, time.Now(); ; tries++ {
		page, err := b.largeSnapshot(ctx, filter, s, tries)
		if !errors.Is(err, errTooMany) || time.Since(began) > maxWait || retryPauses.Sleep(ctx, tries) != nil {
			return page, err
		}
	}
}

// showAll gives a window the messages of an answer.
func (b *backend) showAll(w *window, a *answer) error {
	for subject, e := range a.entries {
		key, err := b.key(subject)
		if err == nil {
			w.set(key, e.Record)
		} else if e.Found {
			return err
		}
	}
	return nil
}

// smallSnapshot returns errTooMany unless one answer has all that the filter matches.
func (b *backend) smallSnapshot(ctx context.Context, filter string, s scan) (storage.Page, error) {
	a, err := b.latest(ctx, filter)
	if err != nil {
		return storage.Page{}, err
	}
	if a.partial {
		return storage.Page{}, errTooMany
	}
	w := s.window()
	err = b.showAll(w, a)
	return w.page(s.Limit, s.maxBytes), err
}

// largeSnapshot returns a page of one instant. After errTooMany it is worth another try.
func (b *backend) largeSnapshot(ctx context.Context, filter string, s scan, tries int) (storage.Page, error) {
	roomy := s // so that records are at hand to take the place of those that are deleted meanwhile
	if s.Limit > 0 {
		roomy.Limit = max(s.Limit, s.Limit+(s.Limit/8+8)<<min(2*(tries-1), 16)) // each sum may overflow
	}
	roomy.maxBytes = max(s.maxBytes, s.maxBytes+readBytes)
	w := roomy.window()
	if err := b.fill(ctx, filter, s.Range, w); err != nil {
		return storage.Page{}, err
	}
	page := w.page(s.Limit, s.maxBytes)
	if page.More && (len(page.Entries) == 0 || s.keysOnly && len(page.Entries) < s.Limit) { // Keys cannot say that there is more
		return storage.Page{}, errTooMany
	}
	return page, nil
}

// fill reads the index's subjects a few at a time, and then, in one answer, all that has been written to the filter's
// since the index was refreshed. That leaves the window as of the instant of that answer.
func (b *backend) fill(ctx context.Context, filter string, r storage.Range, w *window) error {
	began := time.Now()
	_, err := b.latest(ctx) // so the index is refreshed to an instant after began
	if err != nil {
		return err
	}
	var since, newest uint64
	var readAt time.Time
	err = b.indexes.use(ctx, r.Partition, func(x *index) error {
		err := b.refresh(ctx, r.Partition, x)
		if err != nil {
			return err
		}
		defer b.indexes.noteLength(x, r.ID)
		since = x.upTo
		readAt = time.Now()
		return b.readIndexed(ctx, x, w, func(e entry) { newest = max(newest, e.sequence) })
	})
	if err != nil {
		return err
	}
	if newest <= since && time.Since(began) < tombstoneTTL {
		return nil // the records are as they were at that sequence
	}
	changes, err := b.changesSince(ctx, filter, since, newest)
	if err != nil {
		return err
	}
	err = b.showAll(w, changes)
	if err != nil || time.Since(readAt) < tombstoneTTL {
		return err
	}
	// A record may have been deleted since it was read, and its tombstone have expired.
	keys, err := b.candidates(ctx, filter)
	if err != nil {
		return err
	}
	left := make(map[storage.Key]bool, len(keys))
	for _, key := range keys {
		left[key] = true
	}
	w.retain(func(key storage.Key) bool { return left[key] })
	_, err = b.latest(ctx)
	return err
}

// changesSince returns all that has been written to a filter's subjects after the sequence since, from a server
// that has reached newest.
func (b *backend) changesSince(ctx context.Context, filter string, since, newest uint64) (changes *answer, _ error) {
	request := directRequest{NextFor: filter, From: since + 1, Batch: changeCount, MaxBytes: changeBytes}
	behind := 0
	err := b.retry(ctx, func(silence time.Duration) (err error) {
		switch changes, err = b.direct(ctx, request, silence); {
		case err != nil:
			return err
		case changes.partial || behind > 8: // the newest may have expired
			return errTooMany
		case newest > max(changes.last, since):
			behind++
			return errBehind
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	b.observe(changes.last)
	return changes, nil
}

// readInto reads those of the keys that the window covers when it comes to them, and calls visit for each that has
// a message. The keys are in the window's order, so a window that is full spares the reading of the rest.
func (b *backend) readInto(ctx context.Context, w *window, keys []storage.Key, visit func(storage.Key, entry)) error {
	for some := range slices.Chunk(keys, readSubjects) {
		var subjects []string
		bySubject := make(map[string]storage.Key, len(some))
		for _, key := range some {
			subject := b.subject(key)
			subjects = append(subjects, subject)
			bySubject[subject] = key
		}
		needless := func(subject string) bool { return !w.covers(bySubject[subject]) }
		err := b.eachBut(ctx, subjects, needless, func(subject string, e entry) {
			w.set(bySubject[subject], e.Record)
			visit(bySubject[subject], e)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
