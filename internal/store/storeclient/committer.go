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
// mu guards the fields below it. One goroutine at a time is the committer's, and owns ended, the lease's fence and
// the chains' errors. Whoever queues a change and finds none active starts one, which resigns only when it finds
// the queue empty, both under mu. So each change reaches the notifier, unless its caller has withdrawn it.
type committer struct {
	link    *link
	lease   lease
	sweeper *sweeper
	*window
	// Those of Commit and of CommitThen wait apart, so that a flood of sends holds up no lock or shared map.
	plainCallers, thenCallers callers

	writing  executor.Latch // counts the awaited changes, from Submit until their Done has returned
	notifier notifier
	ended    []outcome // that the notifier has yet to be given

	mu         sync.Mutex
	queue      container.FIFO[*Change]
	urgent     container.FIFO[*Change] // those that are not ordinary
	active     bool
	delay      commitDelay
	backlogged bool // the last group was full, and left changes in the queue
}

func newCommitter(l *link, under lease, s *sweeper) *committer {
	m := &committer{link: l, lease: under, sweeper: s, window: newWindow(l)}
	m.notifier.writing = &m.writing
	return m
}

// Submit queues a change, which the caller then leaves alone. It never waits, and never calls Done itself.
// A caller that may submit without bound heeds Congested.
func (m *committer) Submit(change *Change) {
	if change.awaited() {
		m.writing.Add(1)
	}
	change.weight = weigh(change.Writes)
	m.submitted(change.weight)
	m.mu.Lock()
	defer m.mu.Unlock()
	if change.urgency == ordinary {
		m.queue.Push(change)
	} else {
		m.urgent.Push(change)
	}
	m.delay.arrive()
	if !m.active {
		m.active = true
		m.link.rt.Go(role, m.commitQueued)
	}
}

func (m *committer) commitQueued() {
	growStack()
	for {
		m.link.rt.Yield()
		changes, weight := m.takeGroup()
		if changes == nil {
			m.groupEnded(weight)
			return
		}
		began := time.Now()
		m.commitGroup(changes)
		took := time.Since(began)
		m.groupEnded(weight)
		mustNotify := m.handOver() // before resigning, or the next committer's outcomes could overtake these
		if m.resignIfIdle() {
			if mustNotify {
				m.notifier.run() // here, so that a lone caller waits for no further goroutine
			}
			return
		}
		if mustNotify {
			m.link.rt.Go(role, m.notifier.run)
		}
		m.awaitReturns(took)
	}
}

// handOver gives the notifier what has ended, and reports whether the caller must have it run.
func (m *committer) handOver() bool {
	ended := m.ended
	m.ended = nil
	return m.notifier.add(ended)
}

// notifyMeanwhile comes before each call of the store within a group, so that what has ended does not wait for it.
func (m *committer) notifyMeanwhile() {
	if m.handOver() {
		m.link.rt.Go(role, m.notifier.run)
	}
}

// resignIfIdle marks the committer as gone, and reports true, unless changes are queued or expected.
func (m *committer) resignIfIdle() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.active = m.queue.Len() > 0 || m.urgent.Len() > 0 || m.delay.arrived != nil
	return !m.active
}

// takeGroup returns nil, and marks the committer as gone, if the queue is empty. weight includes the changes that have
// been withdrawn. A group is no more than the window holds, so that an urgent change never waits long for one.
func (m *committer) takeGroup() (changes []*Change, weight int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	room, bytes := groupWrites, 0
	if m.link.traits.GroupWrites > 0 {
		room = min(room, m.link.traits.GroupWrites-m.lease.ownWrites())
	}
	for most := 2 * m.limit.Load(); bytes < groupBytes && (weight < most || changes == nil); {
		from := &m.urgent
		if from.Len() == 0 {
			from = &m.queue
		}
		if from.Len() == 0 {
			break
		}
		next := from.Items()[0]
		room -= len(next.Writes)
		if room < 0 && changes != nil {
			break
		}
		from.Pop()
		weight += next.weight
		if next.withdrawn != nil && next.withdrawn.Swap(true) {
			if next.awaited() {
				m.writing.Done()
			}
			continue
		}
		changes = append(changes, next)
		for i := range next.Writes {
			bytes += len(next.Writes[i].Value)
		}
	}
	m.backlogged = m.queue.Len() > 0
	m.active = changes != nil
	return changes, weight
}
