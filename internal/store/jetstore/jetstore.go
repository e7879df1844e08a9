// Package jetstore keeps a store in one JetStream stream, with a subject for each record.
//
// Any replica may answer a read, and so may a leader that has been deposed. So each answer has to show how far
// its server has come, and is asked for again if that is short of what this backend has already seen.
// docs/internals/store-format.md describes the layout.
package jetstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// readSilence is how long a read waits for a replica before it asks again, at first.
	readSilence = 250 * time.Millisecond
	// longestSilence is well short of the time for which other nodes let a lease go unrenewed.
	longestSilence = 2 * time.Second
	// maxWait bounds the waits of a call whose context does not. It is longer than an election.
	maxWait = 30 * time.Second
	// goneAfter is how long a stream is out of reach before a call asks whether it still exists.
	goneAfter = time.Second
)

var (
	// ErrLost means that the stream is not the one that was opened.
	ErrLost = errors.New("it has been deleted, purged or replaced since this node opened it: " +
		"restore it, or restart the node to use what is there now")

	errClosed = errors.New("the store is closed")
	errBehind = errors.New("the server that answered lacks commits that this node has seen")
)

var (
	// retryPauses pace the tries of a call, which every node may be making after a change of leader.
	retryPauses = backoff.Policy{First: 200 * time.Microsecond, Longest: 50 * time.Millisecond, Jitter: 0.5}
	// conflictPauses have no jitter, because conflictTries counts on their sum.
	conflictPauses = backoff.Policy{First: retryPauses.First, Longest: retryPauses.Longest}
)

type backend struct {
	*replies
	layout
	stream     string
	identityID string // the value of the stream's first message
	batchLimit int

	seen atomic.Uint64 // the highest sequence that is known to be committed
	skew atomic.Int64  // how far the server's clock is ahead, in nanoseconds

	mirrored atomic.Bool // a mirror has answered a read
	faults   faultWatch

	expirer  expirer
	indexes  indexes
	censuses sync.Map // from a storage.Table to its *census

	mu     sync.Mutex // guards closed, and is held to add to calls
	closed bool
	calls  sync.WaitGroup
	ended  sync.Once
}

func (b *backend) Traits() storage.Traits {
	return storage.Traits{Name: "jetstream", Lags: true, RetriesReads: true, GroupWrites: b.batchLimit, CostlyCommits: true}
}

// Sweep has nothing to do: the server removes what has expired.
func (b *backend) Sweep(context.Context) (time.Duration, error) { return -1, nil }

func (b *backend) Close() error {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.ended.Do(func() {
		b.calls.Wait()
		b.stopExpirer()
		b.indexes.close()
		b.faults.close()
		_ = b.sub.Unsubscribe() // it fails only if the connection has closed
	})
	return nil
}

// call runs fn unless the backend has closed, and names the stream in its error. It returns when ctx ends, even if
// fn is stuck: the client blocks, whatever the context, while a server does not read from its socket.
func call[T any](ctx context.Context, b *backend, fn func() (T, error)) (none T, err error) {
	var result T
	var failure error
	done := make(chan struct{})
	began := time.Now()
	b.mu.Lock()
	if b.closed {
		b.mu.Unlock()
		return none, errClosed
	}
	b.calls.Go(func() {
		defer close(done)
		result, failure = fn()
	})
	b.mu.Unlock()
	select {
	case <-done:
		if err = failure; err == nil {
			return result, nil
		}
	case <-ctx.Done():
		err = fmt.Errorf("%w: %w", errSilence, ctx.Err())
		err = errors.Join(err, b.faults.since(began))
	}
	return none, fmt.Errorf("the JetStream stream %s: %w", b.stream, err)
}

func (b *backend) observe(sequence uint64) {
	for last := b.seen.Load(); last < sequence && !b.seen.CompareAndSwap(last, sequence); last = b.seen.Load() {
	}
}

// now is the time by the server's clock, which stamps the messages.
func (b *backend) now() time.Time { return time.Now().Add(time.Duration(b.skew.Load())) }

// retry repeats a read for as long as another server, or a little time, may help. It gives the read longer to
// answer after each silence. The client does not repeat reads of this backend, so each step of a read must repeat itself.
func (b *backend) retry(ctx context.Context, read func(silence time.Duration) error) error {
	for wait, silence := b.newWait(), readSilence; ; {
		err := read(silence)
		if err == nil || errors.Is(err, ErrLost) || errors.Is(err, errTooMany) {
			return err
		} else if errors.Is(err, errSilence) {
			silence = min(2*silence, longestSilence)
		}
		if err := wait.after(ctx, err); err != nil {
			return err
		}
	}
}

// wait paces the tries of one call.
type wait struct {
	*backend
	tries          int
	began, checked time.Time
}

func (b *backend) newWait() *wait {
	now := time.Now()
	return &wait{backend: b, began: now, checked: now}
}

// after pauses after a try that has failed, or returns why there is to be no other.
func (w *wait) after(ctx context.Context, cause error) error {
	fault := w.faults.verdict(w.began)
	if fault != nil {
		return fault
	}
	if time.Since(w.checked) > goneAfter {
		if w.isGone(ctx) {
			return ErrLost
		}
		w.checked = time.Now()
	}
	w.tries++
	if w.conn.IsClosed() || time.Since(w.began) > maxWait || w.pause(ctx) != nil {
		return errors.Join(cause, ctx.Err(), w.faults.since(w.began))
	}
	return nil
}

// pause grows with every third try, since the next may well reach a replica that is up to date.
func (w *wait) pause(ctx context.Context) error {
	const replicas = 3
	if w.tries < replicas {
		return ctx.Err()
	}
	return retryPauses.Sleep(ctx, w.tries/replicas)
}
