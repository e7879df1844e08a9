package executor

import (
	"context"
	"sync"
)

// Latch counts unfinished work, and lets any number of callers wait for none to be left.
type Latch struct {
	mu      sync.Mutex
	count   int
	waiters WaitList[struct{}]
}

// Add counts n more pieces of work.
func (l *Latch) Add(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count += n
}

// Done counts one piece as finished.
func (l *Latch) Done() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count--
	if l.count <= 0 {
		l.waiters.WakeAll()
	}
}

// Count returns the number of unfinished pieces.
func (l *Latch) Count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count
}

// Wait waits, as Signal.Wait does, for the count to be zero.
func (l *Latch) Wait(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count == 0 {
		return nil
	}
	return l.waiters.Wait(ctx, &l.mu, struct{}{})
}
