// Package jetstore keeps a store in one JetStream stream, with a subject for each record.
//
// Any replica may answer a read, and so may a leader that has been deposed. So each answer has to show how far
// its server has come, and is asked for again if that is short of what this backend has already seen.
package jetstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/storage"
)

const (
	// readSilence is how long a read waits for a replica before it asks again, at first.
	readSilence = time.Second
	// patience bounds the waits of a call whose context does not. It is longer than an election.
	patience     = 30 * time.Second
	longestPause = 200 * time.Millisecond
)

var (
	// ErrLost means that the stream is not the one that was opened.
	ErrLost = errors.New("it has been deleted, purged or replaced since this node opened it: " +
		"restore it, or restart the node to use what is there now")

	errClosed = errors.New("the store is closed")
	errBehind = errors.New("the server that answered lacks commits that this node has seen")
)

type backend struct {
	*replies
	layout
	stream     string
	identityID string // the value of the stream's first message
	batchLimit int

	seen atomic.Uint64 // the highest sequence that is known to be committed
	skew atomic.Int64  // how far the server's clock is ahead, in nanoseconds

	calls  sync.RWMutex // each call holds it for reading; it guards closed
	closed bool
}

func (b *backend) Traits() storage.Traits {
	return storage.Traits{Name: "jetstream", Lags: true, GroupWrites: b.batchLimit}
}

// Sweep has nothing to do: the server removes what has expired.
func (b *backend) Sweep(context.Context) (time.Duration, error) { return -1, nil }

func (b *backend) Close() error {
	b.calls.Lock()
	defer b.calls.Unlock()
	if !b.closed {
		b.closed = true
		_ = b.sub.Unsubscribe() // it fails only if the connection has closed
	}
	return nil
}

// call runs fn unless the backend has closed, and names the stream in its error.
func call[T any](b *backend, fn func() (T, error)) (none T, _ error) {
	b.calls.RLock()
	defer b.calls.RUnlock()
	if b.closed {
		return none, errClosed
	}
	result, err := fn()
	if err != nil {
		return none, fmt.Errorf("the JetStream stream %s: %w", b.stream, err)
	}
	return result, nil
}

func (b *backend) observe(sequence uint64) {
	for last := b.seen.Load(); last < sequence && !b.seen.CompareAndSwap(last, sequence); last = b.seen.Load() {
	}
}

// now is the time by the server's clock, which stamps the messages.
func (b *backend) now() time.Time { return time.Now().Add(time.Duration(b.skew.Load())) }

// retry repeats a read for as long as another server, or a little time, may help. It gives the read longer to
// answer after each silence.
func (b *backend) retry(ctx context.Context, read func(silence time.Duration) error) error {
	silence := readSilence
	for tries, began := 0, time.Now(); ; tries++ {
		err := read(silence)
		switch {
		case err == nil, errors.Is(err, ErrLost), errors.Is(err, errTooMany), b.conn.IsClosed():
			return err
		case errors.Is(err, errSilence):
			silence += readSilence
		case errors.Is(err, nats.ErrNoResponders), errors.Is(err, errBehind) && tries >= 8:
			if b.isGone(ctx) {
				return ErrLost
			}
		}
		if time.Since(began) > patience || !pause(ctx, tries) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// pause waits for longer after each try, and reports whether ctx still lives. The second try is made at once.
func pause(ctx context.Context, tries int) bool {
	if tries > 0 {
		timer := time.NewTimer(min(100*time.Microsecond<<min(tries, 16), longestPause))
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
