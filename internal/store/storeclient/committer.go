package storeclient

import (
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

// A group takes no further change once it has this much, unless its backend allows less.
const (
	groupWrites = 4096
	groupBytes  = 8 << 20
)

// committer commits, in one group, whatever has queued while it committed the last.
//
// mu guards the fields below it. One goroutine at a time is the committer's, and owns the lease's record and the
// chains' errors. Whoever queues a change and finds none active starts one, and that leaves only when it finds the
// queue empty, both under mu. So no change is left in the queue, and each is ended unless its caller has withdrawn it.
type committer struct {
	link    *link
	lease   lease
	sweeper *sweeper
	writing executor.Latch // counts one while writers is not zero

	mu     sync.Mutex
	queue  container.FIFO[*Change]
	active bool
	// writers counts the awaited changes that are queued or being committed, and taken those of the second sort.
	writers, taken int
	delay          commitDelay
	backlogged     bool // the last group was full, and left changes in the queue
}

func newCommitter(l *link, under lease, s *sweeper) *committer {
	return &committer{link: l, lease: under, sweeper: s}
}

// Submit queues a change, which the caller then leaves alone. It never waits, and never calls Done itself.
func (m *committer) Submit(change *Change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if change.awaited() {
		m.writers++
		if m.writers == 1 {
			m.writing.Add(1)
		}
	}
	m.queue.Push(change)
	m.delay.arrive()
	if !m.active {
		m.active = true
		m.link.rt.Go(role, m.commitQueued)
	}
}

func (m *committer) commitQueued() {
	for {
		m.link.rt.Yield()
		changes := m.takeGroup()
		if changes == nil {
			return
		}
		began := time.Now()
		m.commitGroup(changes)
		m.awaitReturns(time.Since(began))
	}
}

// takeGroup returns nil, and marks the committer as gone, if the queue is empty.
func (m *committer) takeGroup() (changes []*Change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.uncountTaken()
	room, bytes := groupWrites, 0
	if m.link.traits.GroupWrites > 0 {
		room = min(room, m.link.traits.GroupWrites-m.lease.ownWrites())
	}
	for m.queue.Len() > 0 && bytes < groupBytes {
		next := m.queue.Items()[0]
		room -= len(next.Writes)
		if room < 0 && changes != nil {
			break
		}
		if next.awaited() {
			m.taken++
		}
		m.queue.Pop()
		if next.withdrawn != nil && next.withdrawn.Swap(true) {
			continue
		}
		changes = append(changes, next)
		for i := range next.Writes {
			bytes += len(next.Writes[i].Value)
		}
	}
	m.backlogged = m.queue.Len() > 0
	if m.active = changes != nil; !m.active {
		m.uncountTaken() // they were all withdrawn
	}
	return changes
}

// uncountTaken's caller holds mu.
func (m *committer) uncountTaken() {
	m.writers -= m.taken
	if m.taken > 0 && m.writers == 0 {
		m.writing.Done()
	}
	m.taken = 0
}
