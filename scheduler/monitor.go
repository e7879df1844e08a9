package scheduler

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
)

const (
	monitorPeriod = time.Millisecond
	// slowSlices is how many slices each standing loop must begin between two checks for work not to count as slow.
	slowSlices = 4
)

// monitor gets ready mailboxes away from a loop that is stuck in one task, and has loops added when none is left to take
// them. It is a timer that runs only while the loops' queues are in use, so an idle runtime pays nothing for it.
//
//	unwatched -> watched   by a loop, after it has pushed to its queue; that starts the monitor
//	watched -> unwatched   by check, when the queue is empty and has not moved; it then looks at it once more
//	stopped -> running     also by whoever finds no loop to wake
//	running -> stopped     by check, when it watches no loop; it then looks at the shared queue
//
// So a mailbox that is pushed as the monitor turns away is seen by that last look, or its sender calls the monitor back.
type monitor struct {
	loops   *loops
	running atomic.Bool

	mu        sync.Mutex // also held through a check
	timer     *time.Timer
	closed    bool
	watched   []*loop
	seenTakes uint32 // of the shared queue
}

func (m *monitor) watch(l *loop) {
	if !l.watched.Load() {
		m.watchSlow(l)
	}
}

func (m *monitor) watchSlow(l *loop) {
	m.mu.Lock()
	if !m.closed && !l.watched.Swap(true) {
		m.watched = append(m.watched, l)
	}
	m.mu.Unlock()
	m.start()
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
	s := m.loops
	m.watched = slices.DeleteFunc(m.watched, unwatchIfAtRest)
	begun, waiting := m.freeStranded()
	switch {
	case !waiting || s.idle.listed.Load() > 0:
		s.reinforcer.relax()
	case s.reinforcer.plan(begun < slowSlices*len(s.all)):
		for _, l := range m.watched {
			m.empty(l)
		}
		s.reinforcer.begin()
	}
	if len(m.watched) == 0 {
		m.running.Store(false)
		if s.shared.empty() || m.running.Swap(true) {
			return
		}
	}
	m.timer.Reset(monitorPeriod)
}

func unwatchIfAtRest(l *loop) bool {
	head, waiting := l.ready.peek()
	if waiting || head != l.seenHead {
		return false
	}
	l.watched.Store(false)
	if l.ready.empty() {
		return true
	}
	l.watched.Store(true)
	return false
}

// freeStranded empties the queues that have not moved since the last check. It returns about how many slices have begun
// since then, and whether any mailbox waits.
func (m *monitor) freeStranded() (begun int, waiting bool) {
	for _, l := range m.watched {
		head, queued := l.ready.peek()
		moved := head - l.seenHead
		l.seenHead = head
		if queued && moved == 0 {
			m.empty(l)
		}
		begun += int(moved)
		waiting = waiting || queued
	}
	shared := &m.loops.shared
	takes := shared.countTakes()
	begun += int(takes - m.seenTakes)
	m.seenTakes = takes
	return begun, waiting || !shared.empty()
}

func (m *monitor) empty(l *loop) {
	var boxes executor.MailboxList
	l.ready.steal(&boxes, true)
	l.seenHead, _ = l.ready.peek()
	m.loops.pushAllShared(&boxes)
}

// dropSlots frees the queue of a loop that has ended, which idle mailboxes still point to. A check may be copying from it.
func (m *monitor) dropSlots(l *loop) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l.ready.slots = nil
}

func (m *monitor) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.watched = nil
	if m.timer != nil {
		m.timer.Stop()
	}
}
