package ha

import (
	"context"
	"errors"
	"time"

	"github.com/vertigo/vertigo/proto/wirev1"
)

// edit is a change to a record. A write that timed out may have been applied, so making it twice must do no harm.
type edit func(*wirev1.FailoverRecord)

// edit has a change stored, now or as soon as the store answers, and at the latest when the lease is given back.
func (l *lease) edit(change edit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.edits = append(l.edits, change)
	l.due.raise()
}

// write stores the record with the edits so far, and with last if there is one.
func (l *lease) write(ctx context.Context, last edit) error {
	l.mu.Lock()
	edits := l.edits
	l.mu.Unlock()
	sent := time.Now()
	next, err := l.group.store.write(ctx, l.record, func(next *wirev1.FailoverRecord) {
		for _, change := range edits {
			change(next)
		}
		if last != nil {
			last(next)
		}
	})
	if err != nil {
		return err
	}
	l.record = next
	l.extend(sent)
	l.written.Store(next.revision)
	l.writeSent.Store(&sent)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.edits = append([]edit(nil), l.edits[len(edits):]...)
	return nil
}

// writeWhenDue writes the record whenever it is asked to, and again on each interval until that has succeeded.
func (l *lease) writeWhenDue(ctx context.Context) {
	var again <-chan time.Time
	for l.superseded.Err() == nil {
		select {
		case <-l.due:
		case <-again:
		case <-ctx.Done():
			return
		}
		limit, cancel := l.group.attempt(context.Background())
		err := l.write(limit, nil)
		if err != nil && l.refresh(limit) {
			err = l.write(limit, nil)
		}
		cancel()
		again = nil
		if err != nil {
			again = time.After(l.group.interval)
		}
	}
}

// refresh finds out why a write failed, and reports whether the lease is still this node's at a later revision:
// a write that timed out may have been applied, and Undeploy and Replace change the record too.
func (l *lease) refresh(ctx context.Context) bool {
	r, err := l.group.store.read(ctx, l.record.key)
	switch {
	case !errors.Is(err, ErrNotDeployed) && (err != nil || r.revision <= l.record.revision):
		return false
	case r.GetHolder() != l.group.node:
		l.supersede()
		l.lose(errLeaseLost)
		return false
	case r.GetUndeployed():
		l.lose(errUndeployed)
	case r.request() != nil:
		l.request.Store(r.request())
		l.requested.raise()
	}
	l.record = r
	return true
}

// giveBack frees the lease, or deletes the record. A deletion is tried for as long as the lease lasts,
// because the deployment would otherwise come back.
func (l *lease) giveBack(forGood bool) {
	g := l.group
	timeout := 2 * g.interval
	if forGood {
		timeout = max(timeout, l.until(cancelAfter))
	}
	limit, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	err := g.persist(limit, func(ctx context.Context) (final bool, err error) {
		for range 2 {
			if forGood || l.record.GetUndeployed() {
				_, err = g.store.erase(ctx, l.record.key, l.record.revision)
			} else {
				err = l.write(ctx, func(next *wirev1.FailoverRecord) { next.Holder = "" })
			}
			if err == nil || !l.refresh(ctx) {
				break
			}
		}
		superseded := l.superseded.Err() != nil
		if err != nil && superseded {
			if _, gone := g.store.read(ctx, l.record.key); errors.Is(gone, ErrNotDeployed) {
				err = nil // a deletion that timed out was applied
			}
		}
		return err == nil || superseded, err
	})
	if err != nil && forGood {
		g.rt.Logger.Error("an ended failover deployment could not be deleted, and may be started again", "verticle", l.name, "error", err)
	}
}
