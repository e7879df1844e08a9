package executor

import (
	"sync"
	"sync/atomic"
)

// A mailbox is idle, scheduled, or scheduled with more. Exactly one party has a scheduled mailbox: first the
// sender that found it idle, then its scheduler's queues, then the lane that runs its slice.
//
//	idle -> scheduled    by a sender, which leaves its task in first, with no lock, and calls Scheduler.Ready
//	any -> with more     by any other sender, after it has appended to the inbox under mu; if the mailbox
//	                     was idle by then, that sender calls Ready
//	with more -> scheduled   by the lane, as it takes the whole inbox under mu
//	scheduled -> idle    by the lane, when it has nothing left, with one compare-and-swap
//
// No task is lost, because that last swap fails if there is more, and a sender that sets more after it finds
// the mailbox idle. No task overtakes an earlier one, because a mailbox is idle only when it is empty.
const (
	scheduled  = 1 << iota
	more       // the inbox is not empty
	moreUrgent // and has an urgent task
)

// Scheduler finds lanes for mailboxes.
type Scheduler interface {
	// Ready is given a mailbox that has become scheduled, and must have a lane run its slice. from is the lane
	// of the task that calls it, or nil. It must not block.
	Ready(box *Mailbox, from *Lane)
	// Home returns the lane that the mailbox was dealt, where it need not stay.
	Home() *Lane
}

// InlineScheduler is a Scheduler whose mailboxes may run on a sender's goroutine.
type InlineScheduler interface {
	// RunHere is Ready, but may drive a lane for the mailbox's first task.
	RunHere(*Mailbox)
}

// Mailbox is the ordered task queue of one instance, through all its lives.
type Mailbox struct {
	// A lightly used mailbox touches only the fields above mu. Whoever has the scheduled mailbox owns those
	// that are not atomic.
	state     atomic.Uint32
	untimed   uint8 // slices until the next that is timed
	slow      bool  // the last timed slice was slow
	wakeUps   uint8 // how many wake-ups have gone ahead of the ordinary task that is next
	burstAt   uint8
	first     Task // ahead of the queue of its kind; its port is nil if there is none
	scheduler Scheduler

	lane          atomic.Pointer[Lane] // of its latest slice
	next          *Mailbox             // in a MailboxList
	rare          *rareFields
	burst         *burst // being read; it is ahead of queue
	burstPort     *Port
	queue, urgent taskQueue

	mu                 sync.Mutex
	inbox, urgentInbox taskQueue
	openBurst          *burst // the last in the inbox, which may still grow
}

// rareFields are what most mailboxes do without.
type rareFields struct {
	invoker Invoker
	aside   taskQueue // of ports that are held
}

// NewMailbox returns an idle mailbox.
func NewMailbox(scheduler Scheduler) *Mailbox {
	m := &Mailbox{scheduler: scheduler, untimed: 1} // a first slice is unlike the rest
	m.lane.Store(scheduler.Home())
	return m
}

// Home returns the lane that the mailbox was dealt.
func (m *Mailbox) Home() *Lane { return m.scheduler.Home() }

// Lane returns the lane of the mailbox's latest slice, or its home if that lane has retired.
func (m *Mailbox) Lane() *Lane {
	l := m.lane.Load()
	if l.retired.Load() {
		return m.Home()
	}
	return l
}

// Slow reports whether the mailbox's slices take longer than waking a lane does. The caller has the mailbox.
func (m *Mailbox) Slow() bool { return m.slow }

// Scheduler returns what NewMailbox was given.
func (m *Mailbox) Scheduler() Scheduler { return m.scheduler }

// claim takes an idle mailbox, and gives it its first task.
func (m *Mailbox) claim(port *Port, body, meta any) bool {
	if m.state.Load() != 0 || !m.state.CompareAndSwap(0, scheduled) {
		return false
	}
	m.first.port, m.first.body, m.first.meta = port, body, meta
	return true
}

// addToInbox unlocks mu, which the caller has locked. from is the lane that the caller holds, and b the burst
// that the task stands for; either may be nil.
func (m *Mailbox) addToInbox(from *Lane, port *Port, body, meta any, b *burst) {
	queue, bits := &m.inbox, uint32(scheduled|more)
	if port.traits&Urgent != 0 {
		queue, bits = &m.urgentInbox, bits|moreUrgent
	}
	if m.openBurst != nil || b != nil {
		m.openBurst.seal()
		m.openBurst = b
	}
	queue.push(port, body, meta)
	wasIdle := m.state.Load()&bits != bits && m.state.Or(bits) == 0
	m.mu.Unlock()
	if wasIdle {
		m.scheduler.Ready(m, from)
	}
}

// The caller of each method below runs the mailbox's slice.

// SetInvoker routes later tasks through invoker; nil runs them directly.
func (m *Mailbox) SetInvoker(invoker Invoker) {
	if invoker != nil || m.rare != nil {
		m.needRare().invoker = invoker
	}
}

func (m *Mailbox) needRare() *rareFields {
	if m.rare == nil {
		m.rare = new(rareFields)
	}
	return m.rare
}

func (m *Mailbox) sendToSelf(port *Port, body, meta any) {
	if m.state.Load()&more != 0 { // what is in the inbox may have been sent before this task, so it goes first
		m.takeInbox()
	}
	queue := &m.queue
	if port.traits&Urgent != 0 {
		queue = &m.urgent
	}
	if m.first.port == nil && m.burst == nil && queue.empty() {
		m.first.port, m.first.body, m.first.meta = port, body, meta
		return
	}
	queue.push(port, body, meta)
}

func (m *Mailbox) takeInbox() {
	m.mu.Lock()
	m.queue.append(&m.inbox)
	m.urgent.append(&m.urgentInbox)
	m.openBurst.seal()
	m.openBurst = nil
	m.state.Store(scheduled)
	m.mu.Unlock()
}

// empty reports whether there is no task outside the inbox.
func (m *Mailbox) empty() bool {
	return m.first.port == nil && m.queue.empty() && m.urgent.empty() && m.burst == nil
}

// hasTaskOnHand reports whether there is a next task, and it is not in the inbox.
func (m *Mailbox) hasTaskOnHand() bool { return m.state.Load()&moreUrgent == 0 && !m.empty() }

func (m *Mailbox) takeInboxIfAny() bool {
	if m.state.Load()&more == 0 {
		return false
	}
	m.takeInbox()
	return true
}

// pop moves the next task, which must exist, into t.
func (m *Mailbox) pop(t *Task) {
	first := m.first.port
	if (!m.urgent.empty() || first != nil && first.traits&Urgent != 0) && m.popUrgent(t) {
		return
	}
	switch {
	case first != nil && first.traits&Urgent == 0:
		t.take(&m.first)
	case m.burst != nil:
		m.readBurst(t)
	default:
		c := m.queue.first // this is taskQueue.pop, which is too large to be inlined
		t.take(&c.tasks[c.head])
		c.head++
		if c.head == c.tail {
			m.queue.dropFirst()
		}
		if b, isBurst := t.meta.(*burst); isBurst {
			m.burst, m.burstPort = b, t.port
			m.readBurst(t)
		}
	}
}

// popUrgent reports false if an ordinary task is to go first.
func (m *Mailbox) popUrgent(t *Task) bool {
	next := m.first.port
	inFirst := next != nil && next.traits&Urgent != 0
	if !inFirst {
		next = m.urgent.first.tasks[m.urgent.first.head].port
	}
	if ordinary := !m.queue.empty() || m.burst != nil || !inFirst && m.first.port != nil; !ordinary {
		m.wakeUps = 0
	} else if m.wakeUpGivesWay(next) {
		return false
	}
	if inFirst {
		t.take(&m.first)
	} else {
		m.urgent.pop(t)
	}
	return true
}

// release makes the mailbox idle, unless it has tasks.
func (m *Mailbox) release() bool { return m.empty() && m.state.CompareAndSwap(scheduled, 0) }

// putBack moves tasks that were set aside ahead of all that are not urgent.
func (m *Mailbox) putBack(ahead *taskQueue) {
	if ahead.empty() {
		return
	}
	var t Task
	if m.first.port != nil && m.first.port.traits&Urgent == 0 {
		t.take(&m.first)
		ahead.push(t.port, t.body, t.meta)
	}
	for m.burst != nil {
		m.readBurst(&t)
		ahead.push(t.port, t.body, t.meta)
	}
	ahead.append(&m.queue)
	m.queue.append(ahead)
}
