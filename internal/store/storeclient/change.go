package storeclient

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/storage"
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
	// Done is called once, and must not block. A client calls one at a time, in the order in which the changes have
	// ended, which for a chain is the order of Submit. Later changes may have been committed by then.
	Done func(error)

	withdrawn *atomic.Bool // set by whoever comes first: the committer, or a caller that gives up
	urgency   urgency
	weight    int64
	ticket    *Ticket // with which its caller has entered, or nil
}

// urgency says what a change need not wait for. A close waits only for ordinary ones.
type urgency uint8

const (
	ordinary urgency = iota
	// ahead joins the next group, whatever has queued. Its Done still follows those of the changes that ended before it.
	ahead
	// vital is ahead, and the committer itself calls its Done.
	vital
)

// awaited reports whether a close waits for the change.
func (change *Change) awaited() bool { return len(change.Writes) > 0 && change.urgency == ordinary }

// Chain is changes of which each builds on the last. Once one has failed, or the lease has ended, so do the rest.
type Chain struct {
	Lease *Lease
	err   error // the committer owns it
}

// Commit submits writes and waits for them. If ctx ends once they are on their way, the error is ErrUnknown too.
func (m *committer) Commit(ctx context.Context, writes ...storage.Write) error {
	return m.commitThrough(ctx, &m.plainCallers, func() {}, writes)
}

// CommitThen is Commit, and calls applied as a Change's Done if the writes are, even once the caller has left.
// It is for sends: while the store is congested, its callers wait apart from those of Commit.
func (m *committer) CommitThen(ctx context.Context, applied func(), writes ...storage.Write) error {
	return m.commitThrough(ctx, &m.thenCallers, applied, writes)
}

// CommitBookkeeping is Commit for writes that other nodes make up for, such as who owns what. A close does not wait
// for them, because the last node of a cluster that stops may have no store left. They overtake the queue.
func (m *committer) CommitBookkeeping(ctx context.Context, writes ...storage.Write) error {
	return m.submitAndWait(ctx, &Change{Writes: writes, urgency: ahead}, func() {})
}

// commitVital is CommitBookkeeping for the watcher, on which the lease depends.
func (m *committer) commitVital(writes ...storage.Write) error {
	return m.submitAndWait(m.link.ctx, &Change{Writes: writes, urgency: vital}, func() {})
}

func (m *committer) submitAndWait(ctx context.Context, change *Change, applied func()) error {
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
	ticket := change.ticket
	m.Submit(change)
	if ticket != nil {
		m.Leave(ticket)
	}
	err := done.Wait(ctx)
	switch {
	case err == nil:
		return outcome
	case change.withdrawn.Swap(true):
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return err
}

// CatchUp makes later reads see whatever any node had committed before the call. It does not wait for changes that
// are only queued.
func (m *committer) CatchUp(ctx context.Context) error {
	if !m.link.traits.Lags {
		return nil
	}
	return m.CommitBookkeeping(ctx)
}
