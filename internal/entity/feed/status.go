package feed

import (
	"cmp"
	"context"

	"github.com/vertigo/vertigo/internal/store/records"
)

// Status returns about the version of the oldest change that has not been delivered, or zero, and what keeps one back.
func (q *Queue) Status() (oldest uint64, trouble error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	trouble = q.failure
	for i := range q.lines {
		l := &q.lines[i]
		oldest = earliest(oldest, earliest(l.oldest, l.heldSince))
		trouble = cmp.Or(trouble, l.heldFor)
	}
	return oldest, trouble
}

// earliest takes zero for none.
func earliest(a, b uint64) uint64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Survey finds the oldest change of each line that nobody has looked at, so that Status is right with no consumer too.
func (q *Queue) Survey(ctx context.Context) error {
	for i := range q.lines {
		l := &q.lines[i]
		q.mu.Lock()
		unseen, epoch := l.unseen, l.epoch
		q.mu.Unlock()
		if !unseen {
			continue
		}
		first := l.shard.Changes(q.id)
		first.Limit = 1
		keys, err := q.store.Keys(ctx, first)
		if err != nil {
			return err
		}
		q.mu.Lock()
		if l.unseen && l.epoch == epoch {
			l.unseen = false
			for _, key := range keys {
				l.oldest = records.VersionOf(key)
			}
		}
		q.mu.Unlock()
	}
	return nil
}
