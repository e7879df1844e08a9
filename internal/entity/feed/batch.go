package feed

import (
	"context"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// A batch ends once it has so many changes, or so many bytes.
const (
	maxBatch      = 1024
	maxBatchBytes = 4 << 20
)

// batch is changes that have left their lines. The consumer owns it.
type batch struct {
	changes []Change
	bytes   int
}

func (b *batch) isFull() bool { return len(b.changes) >= maxBatch || b.bytes >= maxBatchBytes }

func (b *batch) add(c Change) {
	b.changes = append(b.changes, c)
	b.bytes += c.size()
}

// fill takes from each line that is ready, in turn, and from none twice. After an error the batch keeps what it has.
func (q *Queue) fill(ctx context.Context, b *batch) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for left := q.ready.Len(); left > 0 && !b.isFull(); left-- {
		l := q.ready.Pop()
		l.queued = false
		if len(l.handed) > 0 {
			q.fillFromMemory(b, l)
		} else if l.behind {
			if err := q.fillFromStore(ctx, b, l); err != nil {
				return err
			}
		}
	}
	return nil
}

// The caller of each method below holds mu.

func (q *Queue) fillFromMemory(b *batch, l *line) {
	for len(l.handed) > 0 && !b.isFull() {
		c := q.takeHanded(l, 1)[0]
		if c.Version > l.cursor { // or else a read came upon it first
			b.add(c)
		}
	}
	if len(l.handed) > 0 || l.behind {
		q.enqueue(l)
	}
}

// fillFromStore unlocks mu while it reads. The line takes handed changes again from just before that. So if the page
// is the last, nothing lies between it and those.
func (q *Queue) fillFromStore(ctx context.Context, b *batch, l *line) error {
	rest := l.shard.Changes(q.id).After(l.shard.Change(q.id, l.cursor))
	rest.Limit = maxBatch - len(b.changes)
	epoch := l.epoch
	l.behind = false
	page, err := q.scanUnlocked(ctx, rest, maxBatchBytes-b.bytes)
	if l.epoch != epoch {
		return err
	}
	if err != nil || page.More {
		q.rewind(l)
	}
	if err != nil {
		return err
	}
	l.unseen = false
	l.findOldest(0)
	for i, entry := range page.Entries {
		stored, damage := records.DecodeChange(entry.Value)
		version := records.VersionOf(entry.Key)
		b.add(Change{Key: string(stored.GetKey()), Version: version, State: stored.GetState(), line: l, epoch: epoch, err: damage})
		if i == 0 {
			l.oldest = version
		}
	}
	return nil
}

func (q *Queue) scanUnlocked(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	q.mu.Unlock()
	defer q.mu.Lock()
	return q.store.Scan(ctx, r, maxBytes)
}

// findOldest goes by what memory has. If only the store has the next change, it takes the estimate.
func (l *line) findOldest(estimate uint64) {
	for i := range l.handed {
		if l.handed[i].Version > l.cursor {
			l.oldest = l.handed[i].Version
			return
		}
	}
	if !l.behind {
		l.oldest = 0
	} else if estimate > 0 {
		l.oldest = estimate
	}
}

// isCurrent reports whether the change's line has stayed open since it was taken.
func (c *Change) isCurrent() bool { return c.line.epoch == c.epoch }
