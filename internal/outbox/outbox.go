// Package outbox buffers writes, so that a task need not block on them.
package outbox

import (
	"context"
	"math"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

const maxSpareBytes = 4096

// Outbox buffers writes for a goroutine that may block on them. Libraries hold locks around writes, so a
// write that suspended every time could freeze a loop. Bytes go out in the order added, and at most one
// Drain runs at a time: the one whose caller Claim said yes to.
type Outbox struct {
	mu             sync.Mutex
	pending, spare []byte
	size           int // pending, and being written
	draining       bool
	err            error
	waiters        executor.WaitList[int] // by the size that they wait for
	queue          container.List[*Write] // oldest first; empty whenever size is zero
	torn           bool                   // an interrupted Write left only a part of its bytes
}

// Add appends p and returns how much is now unwritten, or else the error that ended the outbox.
// It knows no limit, and goes ahead of what Offer has queued.
func (o *Outbox) Add(p []byte) (size int, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil {
		o.pending, o.size = append(o.pending, p...), o.size+len(p)
	}
	return o.size, o.err
}

// Take removes and returns what is pending, for the caller to write ahead of any Drain. No Write may be queued.
func (o *Outbox) Take() []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.pending
	o.pending, o.size = nil, o.size-len(taken)
	return taken
}

// Claim reports whether the caller must have Drain called.
func (o *Outbox) Claim() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	claimed := !o.draining && len(o.pending) > 0
	o.draining = o.draining || claimed
	return claimed
}

// Drain writes until nothing is pending. An error ends the outbox.
func (o *Outbox) Drain(write func([]byte) error) { o.DrainInPieces(math.MaxInt, write) }

// DrainInPieces is Drain with a limit on each write. Room is freed after each, so at most one piece still counts
// against the writers once the reader has it.
func (o *Outbox) DrainInPieces(piece int, write func([]byte) error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.pending) > 0 {
		batch := o.pending
		o.pending, o.spare = o.spare, nil
		for rest := batch; len(rest) > 0; {
			n := min(piece, len(rest))
			o.mu.Unlock()
			err := write(rest[:n])
			if o.mu.Lock(); err != nil {
				n = len(rest)
			}
			o.size, rest = o.size-n, rest[n:]
			o.settle(err)
		}
		o.spare = batch[:0]
	}
	if o.draining = false; cap(o.pending)+cap(o.spare) > maxSpareBytes {
		o.pending, o.spare = nil, nil
	}
}

// Fail ends the outbox and drops what is pending, unless it has ended already.
func (o *Outbox) Fail(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.settle(err)
}

func (o *Outbox) settle(err error) {
	if o.err == nil && err != nil {
		o.err, o.size, o.pending = err, o.size-len(o.pending), nil
		o.refuseQueued(err)
	}
	o.admitQueued()
	o.waiters.WakeIf(func(atMost int) bool { return o.err != nil || o.size <= atMost })
}

// Wait waits, as Signal.Wait does, until at most that many bytes are unwritten or the outbox has ended.
func (o *Outbox) Wait(ctx context.Context, atMost int) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil || o.size <= atMost {
		return o.err
	}
	if err := o.waiters.Wait(ctx, &o.mu, atMost); err != nil {
		return err
	}
	return o.err
}
