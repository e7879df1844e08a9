package scheduler

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
)

const monitorPeriod = time.Millisecond

// monitor gets ready mailboxes away from a loop that is stuck in one task. It is a timer that runs only while the
// loops' ready queues are in use, so an idle runtime pays nothing for it.
//
//	stopped -> running   by a loop, after it has pushed to its queue
//	running -> stopped   by check, when no queue has moved or has a mailbox; it then looks at them once more
//
// So a mailbox that is pushed as the monitor stops is seen by that last look, or its loop starts the monitor again.
type monitor struct {
	loops   *loops
	running atomic.Bool

	mu     sync.Mutex // also held through a check
	timer  *time.Timer
	closed bool
}

func (m *monitor) start() {
	if !m.running.Load() {
		m.startSlow()
	}
}

func (m *monitor) startSlow() {
	if m.running.Swap(true) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.closed:
	case m.timer == nil:
		m.timer = time.AfterFunc(monitorPeriod, m.check)
	default:
		m.timer.Reset(monitorPeriod)
	}
}

func (m *monitor) check() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	inUse := false
	var stranded executor.MailboxList
	for _, l := range m.loops.startedLoops() {
		head, waiting := l.ready.peek()
		inUse = inUse || waiting || head != l.seenHead
		if waiting && head == l.seenHead {
			l.ready.steal(&stranded, true)
			head, _ = l.ready.peek()
		}
		l.seenHead = head
	}
	for stranded.Len() > 0 {
		m.loops.pushShared(stranded.Pop())
	}
	if !inUse {
		m.running.Store(false)
		for _, l := range m.loops.startedLoops() {
			inUse = inUse || !l.ready.empty()
		}
		inUse = inUse && !m.running.Swap(true)
	}
	if inUse {
		m.timer.Reset(monitorPeriod)
	}
}

func (m *monitor) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	if m.timer != nil {
		m.timer.Stop()
	}
}
