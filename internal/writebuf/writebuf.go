// Package writebuf buffers writes, so that a task need not block on them.
package writebuf

import (
	"context"
	"math"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

const maxSpareBytes = 4096

// Buffer buffers writes for a goroutine that may block on them. Libraries hold locks around writes, so a
// write that suspended every time could freeze a loop. Bytes go out in the order added, and at most one
// Drain runs at a time: the one whose caller Claim said yes to.
type Buffer struct {
	mu             sync.Mutex
	pending, spare []byte
	size           int // pending, and being written
	draining       bool
	err            error
	waiters        executor.WaitList[int] // by the size that they wait for
	queue          container.List[*Write] // oldest first; empty whenever size is zero
	torn           bool                   // an interrupted Write left only a part of its bytes
}

// Add appends p and returns how much is now unwritten, or else the error that ended the buffer.
// It knows no limit, and goes ahead of what Offer has queued.
func (b *Buffer) Add(p []byte) (size int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		b.pending, b.size = append(b.pending, p...), b.size+len(p)
	}
	return b.size, b.err
}

// Size returns how much is unwritten, and the error that has ended the buffer, if any.
func (b *Buffer) Size() (int, error) { return b.Add(nil) }

// Take removes and returns what is pending, for the caller to write ahead of any Drain. No Write may be queued.
func (b *Buffer) Take() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.pending
	b.pending, b.size = nil, b.size-len(taken)
	return taken
}

// Claim reports whether the caller must have Drain called.
func (b *Buffer) Claim() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	claimed := !b.draining && len(b.pending) > 0
	b.draining = b.draining || claimed
	return claimed
}

// Drain writes until nothing is pending. An error ends the buffer.
func (b *Buffer) Drain(write func([]byte) error) { b.DrainInPieces(math.MaxInt, write) }

// DrainInPieces is Drain with a limit on each write. Room is freed after each, so at most one piece still counts
// against the writers once the reader has it.
func (b *Buffer) DrainInPieces(piece int, write func([]byte) error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.pending) > 0 {
		batch := b.pending
		b.pending, b.spare = b.spare, nil
		for rest := batch; len(rest) > 0; {
			n := min(piece, len(rest))
			b.mu.Unlock()
			err := write(rest[:n])
			b.mu.Lock()
			if err != nil {
				n = len(rest)
			}
			b.size, rest = b.size-n, rest[n:]
			b.settle(err)
		}
		b.spare = batch[:0]
	}
	b.draining = false
	if cap(b.pending)+cap(b.spare) > maxSpareBytes {
		b.pending, b.spare = nil, nil
	}
}

// Fail ends the buffer and drops what is pending, unless it has ended already.
func (b *Buffer) Fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settle(err)
}

func (b *Buffer) settle(err error) {
	if b.err == nil && err != nil {
		b.err, b.size, b.pending = err, b.size-len(b.pending), nil
		b.refuseQueued(err)
	}
	b.admitQueued()
	b.waiters.WakeIf(func(atMost int) bool { return b.err != nil || b.size <= atMost })
}

// Wait waits, as Signal.Wait does, until at most that many bytes are unwritten or the buffer has ended.
func (b *Buffer) Wait(ctx context.Context, atMost int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil || b.size <= atMost {
		return b.err
	}
	if err := b.waiters.Wait(ctx, &b.mu, atMost); err != nil {
		return err
	}
	return b.err
}
