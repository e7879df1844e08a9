package storeclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// A group takes no further change once it has this much, unless its backend allows less.
const (
	groupWrites = 4096
	groupBytes  = 8 << 20
)

var (
	// ErrUnknown means that a change may or may not have been applied. After any other error it has not been.
	ErrUnknown = errors.New("the outcome of the commit is unknown")
	// ErrLeaseLost means that another node has taken over from this one.
	ErrLeaseLost = errors.New("this node has lost its lease on the store")
)

// Change is writes that are applied together or not at all. With none, it only proves that the lease still holds.
type Change struct {
	Writes []storage.Write
	// Chain is nil unless the change depends on others. Then none of its writes may be conditional.
	Chain *Chain
	// Span, if it is valid, is linked from the commit's.
	Span trace.SpanContext
	// Done is called once, on the committer's goroutine, and must not block. Those of a chain are called in order.
	Done func(error)

	withdrawn   *atomic.Bool // set by whoever comes first: the committer, or a caller that gives up
	bookkeeping bool
}

// awaited reports whether a close waits for the change.
func (change *Change) awaited() bool { return len(change.Writes) > 0 && !change.bookkeeping }

// Chain is changes of which each builds on the last. Once one has failed, or the lease has ended, so do the rest.
type Chain struct {
	Lease *Lease
	err   error // the committer owns it
}

// committer commits, in one group, whatever has queued while it committed the last. Its goroutine runs for as long
// as the queue has changes: whoever finds none running starts it, under mu, and it leaves under mu too.
type committer struct {
	writing executor.Latch // counts one while writers is not zero

	mu     sync.Mutex
	queue  container.FIFO[*Change]
	active bool
	// writers counts the awaited changes that are queued or being committed, and taken those of the second sort.
	writers, taken int
	delay          commitDelay
	backlogged     bool // the last group was full, and left changes in the queue
}

// Submit queues a change, which the caller then leaves alone. It never waits, and never calls Done itself.
func (c *Client) Submit(change *Change) {
	m := &c.committer
	m.mu.Lock()
	defer m.mu.Unlock()
	if change.awaited() {
		m.writers++
		if m.writers == 1 {
			m.writing.Add(1)
		}
	}
	m.queue.Push(change)
	m.delay.arrive()
	if !m.active {
		m.active = true
		c.rt.Go(role, c.commitQueued)
	}
}

// Commit submits writes and waits for them. If ctx ends once they are on their way, the error is ErrUnknown too.
func (c *Client) Commit(ctx context.Context, writes ...storage.Write) error {
	return c.CommitThen(ctx, func() {}, writes...)
}

// CommitThen is Commit, and calls applied as a Change's Done if the writes are, even once the caller has left.
func (c *Client) CommitThen(ctx context.Context, applied func(), writes ...storage.Write) error {
	return c.submitAndWait(ctx, &Change{Writes: writes}, applied)
}

// CommitBookkeeping is Commit for writes that other nodes make up for, such as who owns what. A close does not wait
// for them, because the last node of a cluster that stops may have no store left.
func (c *Client) CommitBookkeeping(ctx context.Context, writes ...storage.Write) error {
	return c.submitAndWait(ctx, &Change{Writes: writes, bookkeeping: true}, func() {})
}

func (c *Client) submitAndWait(ctx context.Context, change *Change, applied func()) error {
	var done executor.Signal
	var outcome error
	change.Span, change.withdrawn = trace.SpanContextFromContext(ctx), new(atomic.Bool)
	change.Done = func(err error) {
		outcome = err
		if err == nil {
			applied()
		}
		done.Fire()
	}
	c.Submit(change)
	err := done.Wait(ctx)
	switch {
	case err == nil:
		return outcome
	case change.withdrawn.Swap(true):
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return err
}

// CatchUp makes later reads see whatever any node had committed before the call.
func (c *Client) CatchUp(ctx context.Context) error {
	if !c.traits.Lags {
		return nil
	}
	return c.Commit(ctx)
}

func (c *Client) commitQueued() {
	for {
		c.rt.Yield()
		changes := c.takeGroup()
		if changes == nil {
			return
		}
		began := time.Now()
		c.commitGroup(changes)
		c.committer.awaitReturns(time.Since(began))
	}
}

// takeGroup returns nil, and marks the committer as gone, if the queue is empty.
func (c *Client) takeGroup() (changes []*Change) {
	m := &c.committer
	m.mu.Lock()
	defer m.mu.Unlock()
	m.uncountTaken()
	room, bytes := groupWrites, 0
	if c.traits.GroupWrites > 0 {
		room = min(room, c.traits.GroupWrites-1-len(c.Lease().initial)) // one is the lease's
	}
	for m.queue.Len() > 0 && bytes < groupBytes {
		next := m.queue.Items()[0]
		room -= len(next.Writes)
		if room < 0 && changes != nil {
			break
		}
		if next.awaited() {
			m.taken++
		}
		m.queue.Pop()
		if next.withdrawn != nil && next.withdrawn.Swap(true) {
			continue
		}
		changes = append(changes, next)
		for i := range next.Writes {
			bytes += len(next.Writes[i].Value)
		}
	}
	m.backlogged = m.queue.Len() > 0
	if m.active = changes != nil; !m.active {
		m.uncountTaken() // they were all withdrawn
	}
	return changes
}

// uncountTaken's caller holds mu.
func (m *committer) uncountTaken() {
	m.writers -= m.taken
	if m.taken > 0 && m.writers == 0 {
		m.writing.Done()
	}
	m.taken = 0
}

// commitGroup ends each of the changes.
func (c *Client) commitGroup(changes []*Change) {
	for tries := 1; ; tries++ {
		if changes = slices.DeleteFunc(changes, failIfBroken); len(changes) == 0 {
			return
		}
		g := merge(changes)
		err := c.commitMeasured(g)
		switch {
		case errors.Is(err, storage.ErrConflict) && len(g.conditions) > 0 && tries < maxTries:
			// The others go first, so that contention for one record cannot hold them up.
			var others []*Change
			others, changes = splitConditional(g.changes)
			c.commitGroup(others)
			changes = c.withoutStale(changes)
		case c.mayRetry(err, tries):
			changes = g.changes
		default:
			if err == nil && c.traits.CostlyCommits {
				c.committer.expectReturns(len(g.changes))
			}
			for _, change := range g.changes {
				change.end(err)
			}
			changes = nil
		}
		for _, change := range g.overtaken {
			change.end(storage.ErrConflict)
		}
	}
}

func (c *Client) commitMeasured(g *group) error {
	if len(g.writes) == 1 && c.traits.Exclusive {
		return nil // no lease to prove
	}
	began, span := time.Now(), c.startSpan(g)
	err := c.commit(g.writes)
	kind := telemetry.ErrorType(err, telemetry.Cause{Err: storage.ErrConflict, Name: "conflict"},
		telemetry.Cause{Err: storage.ErrRefused, Name: "refused"}, telemetry.Cause{Err: ErrLeaseLost, Name: "lease_lost"})
	if span != nil {
		telemetry.End(span, kind, err)
	}
	if metrics := telemetry.MetricsOf(c.rt); metrics != nil {
		metrics.Committed(len(g.changes), time.Since(began), kind)
	}
	if err == nil && g.shortestTTL > 0 {
		c.sweepIn(g.shortestTTL)
	}
	return err
}

// startSpan returns nil if no change is part of a trace.
func (c *Client) startSpan(g *group) trace.Span {
	tracer := telemetry.TracerOf(c.rt)
	if tracer == nil {
		return nil
	}
	var links []trace.Link
	for _, change := range g.changes {
		if change.Span.IsSampled() {
			links = append(links, trace.Link{SpanContext: change.Span})
		}
	}
	if links == nil {
		return nil
	}
	return tracer.Committing(c.traits.Name, links)
}

func (change *Change) end(err error) {
	if err != nil && change.Chain != nil {
		change.Chain.err = err
	}
	change.Done(err)
}

// failIfBroken ends a change whose chain cannot go on, and reports whether it has.
func failIfBroken(change *Change) bool {
	switch chain := change.Chain; {
	case chain == nil:
		return false
	case chain.err != nil:
		change.end(chain.err)
	case chain.Lease.Context.Err() != nil:
		change.end(ErrLeaseLost)
	default:
		return false
	}
	return true
}

// withoutStale ends the changes whose conditions no longer hold, and returns the rest.
func (c *Client) withoutStale(changes []*Change) []*Change {
	conditions := merge(changes).conditions
	records, err := c.get(conditions)
	versions := make(map[storage.Key]uint64, len(records))
	for i, record := range records {
		versions[conditions[i]] = record.Version
	}
	return slices.DeleteFunc(changes, func(change *Change) bool {
		stale := err != nil || slices.ContainsFunc(change.Writes, func(w storage.Write) bool {
			return w.Conditional && versions[w.Key] != w.Version
		})
		if stale {
			change.end(storage.ErrConflict)
		}
		return stale
	})
}
