package scheduler

import (
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/executor"
)

// sharedQueue is ready mailboxes that any goroutine may add to. Looking at it takes no lock.
type sharedQueue struct {
	filled atomic.Bool // boxes is not empty; written under mu

	mu    sync.Mutex
	boxes executor.MailboxList
	takes uint32
}

func (q *sharedQueue) empty() bool { return !q.filled.Load() }

func (q *sharedQueue) push(box *executor.Mailbox) {
	q.mu.Lock()
	q.boxes.Push(box)
	if q.boxes.Len() == 1 {
		q.filled.Store(true)
	}
	q.mu.Unlock()
}

func (q *sharedQueue) pushAll(boxes *executor.MailboxList) {
	q.mu.Lock()
	for boxes.Len() > 0 {
		q.boxes.Push(boxes.Pop())
	}
	q.filled.Store(q.boxes.Len() > 0)
	q.mu.Unlock()
}

// take moves up to limit mailboxes, oldest first.
func (q *sharedQueue) take(into *executor.MailboxList, limit int) {
	q.mu.Lock()
	q.takes++
	for range min(limit, q.boxes.Len()) {
		into.Push(q.boxes.Pop())
	}
	if q.boxes.Len() == 0 {
		q.filled.Store(false)
	}
	q.mu.Unlock()
}

// countTakes returns how many times take has been called. The count wraps around.
func (q *sharedQueue) countTakes() uint32 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.takes
}
