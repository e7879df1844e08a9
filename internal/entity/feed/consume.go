package feed

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// Delivered changes are removed together, so that a lone caller's commits do not each wait behind a removal.
	removalDelay = 50 * time.Millisecond
	// lastRemovalWait bounds a consumer's wait for the store as it leaves.
	lastRemovalWait = 2 * time.Second
)

// Consumer is a host that has the feed's function.
type Consumer struct {
	// Deliver is given changes, each key's in order. If it fails it is given them again, but for those of shards that
	// have closed. It reports a change that it cannot read as an *Unreadable.
	Deliver func(context.Context, []Change) error
	// These are the pauses after Deliver has failed, and after the store has.
	AfterFailure, AfterStoreFailure backoff.Policy
	// Warn logs trouble that may last.
	Warn func(message string, err error)
}

// Consume delivers changes until ctx ends. A queue has one consumer at a time, and the others wait.
func (q *Queue) Consume(ctx context.Context, by Consumer) {
	if q.begin(ctx) != nil {
		return
	}
	c := &consumer{Consumer: by, queue: q}
	defer c.leave(ctx)
	for failures := 0; ctx.Err() == nil; {
		pauses, err := c.step(ctx)
		if ctx.Err() != nil {
			return
		}
		q.mu.Lock()
		q.failure = err
		q.mu.Unlock()
		if err == nil {
			failures = 0
			continue
		}
		failures++
		by.Warn("a feed has failed, and will be tried again", err)
		_ = core.Sleep(ctx, pauses.Pause(failures)) // the loop sees the end of ctx
	}
}

// begin waits to be the consumer, and then lets go of the keys that the last one held.
func (q *Queue) begin(ctx context.Context) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.consuming {
		if err := q.vacancy.Wait(ctx, &q.mu, struct{}{}); err != nil {
			return err
		}
	}
	q.consuming = true
	for i := range q.lines {
		l := &q.lines[i]
		if l.held != nil {
			q.rewind(l)
			l.progress = progress{open: true, behind: true, oldest: l.heldSince}
		}
	}
	return nil
}

// consumer is one call of Consume, whose goroutine owns it.
type consumer struct {
	Consumer
	queue    *Queue
	batch    batch // that has not been delivered
	removeAt time.Time
}

// step does the next thing. If that fails, it also says how to pause.
func (c *consumer) step(ctx context.Context) (backoff.Policy, error) {
	q := c.queue
	switch {
	case len(c.batch.changes) > 0:
		return c.AfterFailure, c.deliver(ctx)
	case len(q.removals) >= maxBatch || len(q.removals) > 0 && !time.Now().Before(c.removeAt):
		return c.AfterStoreFailure, q.removeDelivered(ctx)
	}
	c.awaitReady(ctx)
	return c.AfterStoreFailure, q.fill(ctx, &c.batch)
}

// awaitReady waits for a line, but not past the time of the removals.
func (c *consumer) awaitReady(ctx context.Context) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ready.Len() > 0 {
		return
	}
	if len(q.removals) > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, c.removeAt)
		defer cancel()
	}
	_ = q.waiting.Wait(ctx, &q.mu, struct{}{}) // fill then finds nothing
}

func (c *consumer) deliver(ctx context.Context) error {
	for {
		changes, err := c.deliverable()
		if err == nil && len(changes) > 0 {
			err = c.Deliver(ctx, changes)
		}
		unreadable, isUnreadable := err.(*Unreadable) //nolint:errorlint // wrapped, it would be the user's function's
		if !isUnreadable {
			if err == nil {
				c.noteDelivered()
			}
			return err
		}
		c.noteUnreadable(changes, unreadable)
	}
}

// deliverable returns the changes of the batch that are this node's and are not held.
func (c *consumer) deliverable() ([]Change, error) {
	q, b := c.queue, &c.batch
	q.mu.Lock()
	defer q.mu.Unlock()
	b.changes = slices.DeleteFunc(b.changes, func(change Change) bool { return !change.isCurrent() })
	leavesOut := false
	for i := range b.changes {
		change := &b.changes[i]
		if change.Version < q.since {
			change.err = nil
		} else if err := change.holdIfUnreadable(); err != nil {
			return nil, err
		}
		leavesOut = leavesOut || change.err != nil || change.Version < q.since
	}
	if !leavesOut {
		return b.changes, nil
	}
	return slices.DeleteFunc(slices.Clone(b.changes), func(change Change) bool { return change.err != nil || change.Version < q.since }), nil
}

func (c *consumer) noteDelivered() {
	q, changes := c.queue, c.batch.changes
	if len(q.removals) == 0 {
		c.removeAt = time.Now().Add(removalDelay)
	}
	for i := range changes {
		if changes[i].err == nil {
			q.removals = append(q.removals, storage.Delete(changes[i].line.shard.Change(q.id, changes[i].Version)))
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range changes {
		change := &changes[i]
		if change.isCurrent() {
			change.line.cursor = change.Version
			change.line.findOldest(change.Version)
		}
	}
	clear(changes)
	c.batch = batch{changes: changes[:0]}
}

// removeDelivered must succeed before more is delivered. What a crash repeats is then the end of each line, and so a
// copy that takes every change as it comes still ends on the last.
func (q *Queue) removeDelivered(ctx context.Context) error {
	if len(q.removals) == 0 {
		return nil
	}
	if err := q.store.Commit(ctx, q.removals...); err != nil {
		return fmt.Errorf("removing the changes that have been delivered: %w", err)
	}
	q.removals = nil
	return nil
}

// leave gives back what the consumer has not delivered, and frees the memory of what was handed to it.
func (c *consumer) leave(ctx context.Context) {
	q := c.queue
	defer c.resign() // deferred, because the test kit may end the goroutine in its wait
	limit, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastRemovalWait)
	defer cancel()
	_ = q.removeDelivered(limit) // the next consumer tries again, or else repeats them
}

func (c *consumer) resign() {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range c.batch.changes {
		if c.batch.changes[i].isCurrent() {
			q.rewind(c.batch.changes[i].line)
		}
	}
	q.dropHanded()
	q.consuming = false
	q.vacancy.WakeAll()
}
