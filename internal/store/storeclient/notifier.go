package storeclient

import (
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

// outcome is how a change has ended.
type outcome struct {
	change *Change
	err    error
}

// notifier calls the Done of each change, one at a time and in the order in which the changes ended, while the
// committer goes on.
//
// mu guards queue and active. Whoever adds to the queue and finds the notifier idle must see that run is called, and
// run returns only when it finds the queue empty, both under mu. So no outcome is left untold.
type notifier struct {
	writing *executor.Latch // the committer's

	mu     sync.Mutex
	queue  container.FIFO[[]outcome]
	active bool
}

// add reports whether the caller must have run called.
func (n *notifier) add(outcomes []outcome) (mustRun bool) {
	if len(outcomes) == 0 {
		return false
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.queue.Push(outcomes)
	mustRun = !n.active
	n.active = true
	return mustRun
}

func (n *notifier) run() {
	for outcomes := n.take(); outcomes != nil; outcomes = n.take() {
		for _, o := range outcomes {
			awaited := o.change.awaited() // first, since Done gives the change back to its caller
			o.change.Done(o.err)
			if awaited {
				n.writing.Done()
			}
		}
	}
}

// take returns nil, and marks the notifier as idle, if the queue is empty.
func (n *notifier) take() []outcome {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.queue.Len() == 0 {
		n.active = false
		return nil
	}
	return n.queue.Pop()
}
