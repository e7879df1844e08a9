package timer

import (
	"container/heap"
	"sync"
	"time"
)

// Handler is told when its entry is due, or, with an error, that its queue was closed first.
// It runs on any goroutine and must not block.
type Handler interface {
	OnTimer(err error)
}

// Entry is a place in a queue: a timer, a sleep or a timeout. Its queue's mutex guards it.
type Entry struct {
	when    Instant
	seq     uint64 // orders entries that are due together
	place   int    // index in the heap plus one, or zero
	handler Handler
}

// Queue fires entries in order with a single runtime timer. Clearing an entry leaves that timer alone,
// so a run of requests that are answered in time never touches it.
type Queue struct {
	clock Clock

	mu      sync.Mutex
	entries entryHeap
	seq     uint64
	timer   *time.Timer
	armed   bool
	armedAt Instant
	firing  bool // a goroutine is in fire, and will arm the timer when it leaves
	closed  bool
}

// Init readies the zero Queue for use.
func (q *Queue) Init(clock Clock) { q.clock = clock }

// Set schedules an entry that is not set. It reports false if the queue is closed.
func (q *Queue) Set(entry *Entry, when Instant, handler Handler) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return false
	}
	q.seq++
	entry.when, entry.seq, entry.handler = when, q.seq, handler
	heap.Push(&q.entries, entry)
	if !q.firing && (!q.armed || when < q.armedAt) {
		q.arm(when)
	}
	return true
}

// Clear removes an entry and reports whether it had yet to fire.
func (q *Queue) Clear(entry *Entry) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if entry.place == 0 {
		return false
	}
	heap.Remove(&q.entries, entry.place-1)
	return true
}

func (q *Queue) arm(when Instant) {
	q.armed, q.armedAt = true, when
	delay := time.Duration(when - q.clock.Now())
	if q.timer == nil {
		q.timer = q.clock.AfterFunc(delay, q.fire)
		return
	}
	q.timer.Reset(delay)
}

func (q *Queue) fire() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.firing {
		return
	}
	q.firing, q.armed = true, false
	for now := q.clock.Now(); len(q.entries) > 0 && q.entries[0].when <= now; {
		handler := heap.Pop(&q.entries).(*Entry).handler
		q.mu.Unlock()
		handler.OnTimer(nil)
		q.mu.Lock()
	}
	q.firing = false
	if len(q.entries) > 0 {
		q.arm(q.entries[0].when)
	}
}

// Close gives err to the handler of every entry that is left, and refuses later ones.
func (q *Queue) Close(err error) {
	q.mu.Lock()
	q.closed = true
	if q.timer != nil {
		q.timer.Stop()
	}
	handlers := make([]Handler, len(q.entries))
	for i, entry := range q.entries {
		entry.place, handlers[i] = 0, entry.handler
	}
	q.entries = nil
	q.mu.Unlock()
	for _, handler := range handlers {
		handler.OnTimer(err)
	}
}
