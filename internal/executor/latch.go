package executor

import (
	"context"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
)

// Latch counts unfinished work, and lets any number of callers wait for none to be left.
type Latch struct {
	mu      sync.Mutex
	count   int
	waiters container.List[*Signal]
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
	if l.count--; l.count > 0 {
		return
	}
	for waiter := range l.waiters.All() {
		waiter.Fire()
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
	if l.count == 0 {
		l.mu.Unlock()
		return nil
	}
	var waiter struct {
		Signal
		link container.Link[*Signal]
	}
	l.waiters.Push(&waiter.link, &waiter.Signal)
	l.mu.Unlock()

	err := waiter.Wait(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters.Remove(&waiter.link)
	return err
}
