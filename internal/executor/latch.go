package executor

import (
	"context"
	"sync"
	"sync/atomic"
)

// awaited is the lowest bit of Latch.state, and the count is above it.
const awaited = 1

// Latch counts unfinished work, and lets any number of callers wait for none to be left.
//
// Until somebody waits, counting takes no lock. A waiter sets awaited under mu, and from then on the count changes only
// under mu, so the moment at which it is zero is never missed.
type Latch struct {
	state   atomic.Int64
	mu      sync.Mutex
	waiters WaitList[struct{}]
}

// Add counts n more pieces of work.
func (l *Latch) Add(n int) {
	change := int64(n) << 1
	for {
		state := l.state.Load()
		if state&awaited != 0 {
			break
		}
		if l.state.CompareAndSwap(state, state+change) {
			return
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state.Add(change)>>1 <= 0 {
		l.waiters.WakeAll()
	}
}

// Done counts one piece as finished.
func (l *Latch) Done() { l.Add(-1) }

// Count returns the number of unfinished pieces.
func (l *Latch) Count() int { return int(l.state.Load() >> 1) }

// Wait waits, as Signal.Wait does, for the count to be zero.
func (l *Latch) Wait(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state.Or(awaited)>>1 == 0 {
		return nil
	}
	return l.waiters.Wait(ctx, &l.mu, struct{}{})
}
