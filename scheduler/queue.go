package scheduler

import (
	"sync"

	"github.com/vertigo/vertigo/internal/container"
)

// Queue runs blocking functions one at a time, in the order submitted, even when they name different
// pools. It gives its slot back after each, so a busy queue starves no other. The zero value is ready,
// and may be used from any goroutine. A Queue must not be copied after first use.
type Queue struct {
	mu      sync.Mutex
	waiting container.FIFO[*job]
	active  bool // a function is with a pool, and its end starts the next
}

// Submit queues fn to run on pool, where it may block. It never waits, and never runs fn itself.
// While fn waits it counts towards the pool's [QueueLimit].
// If it returns an error, fn is not kept. A panic goes to the runtime's handler, and the queue moves on.
func (q *Queue) Submit(pool *Pool, fn func()) error {
	if err := pool.admit(fn); err != nil {
		return err
	}
	next := pool.pool.newJob(fn, nil)
	next.queue = q
	q.mu.Lock()
	if q.active {
		defer q.mu.Unlock()
		err := next.pool.countQueued(next)
		if err == nil {
			q.waiting.Push(next)
		}
		return err
	}
	hasSlot, err := next.pool.place(next) // under mu, so that nothing queues behind a job that is refused
	q.active = err == nil
	q.mu.Unlock()
	if hasSlot {
		next.pool.start(next)
	}
	return err
}

func (q *Queue) advance() {
	q.mu.Lock()
	if q.active = q.waiting.Len() > 0; !q.active {
		q.mu.Unlock()
		return
	}
	next := q.waiting.Pop()
	q.mu.Unlock()
	_ = next.pool.add(next) // it has been accepted already
}
