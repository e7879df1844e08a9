package scheduler

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/timer"
)

// stopwatch adds up the time that a loop is awake. It reads no clock until it is first read.
type stopwatch struct {
	on atomic.Bool

	mu      sync.Mutex
	running bool
	since   timer.Instant
	total   time.Duration
}

// update follows each change of l.idle. It reads l.idle itself, so the order of the calls does not matter.
func (w *stopwatch) update(l *loop) {
	if w.on.Load() {
		w.read(l)
	}
}

func (w *stopwatch) read(l *loop) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.on.Load() {
		w.on.Store(true)
	}
	now := l.loops.rt.Now()
	if w.running {
		w.total += time.Duration(now - w.since)
	}
	w.running, w.since = !l.idle.Load(), now
	return w.total
}
