package storeclient

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
)

// Credit grows by these shares of the store's rate, below and above the limit. They are close to one because work may
// reach the queue long after it was let in, and a stronger correction would swing between a flood and an idle store.
const (
	paceBelowLimit = 1.1
	paceAboveLimit = 0.8
)

// Gate is where one source's work waits while the store is the bottleneck, oldest first. A client's gates take turns,
// so none starves. The zero value is empty, and the window's mutex guards it.
type Gate struct {
	waiting container.List[*Ticket]
	link    container.Link[*Gate]
}

// Ticket is one piece of work at a gate.
type Ticket struct {
	// Gate and Resume are set before the first Enter. Resume is called once for each Enter that has reported false,
	// with no lock held, and must not block. The work then calls Enter again, or Leave.
	Gate   *Gate
	Resume func()

	// The window's mutex guards these.
	advance int64 // the credit that it has been given, until it leaves
	link    container.Link[*Ticket]
}

// window keeps the commit queue short, by holding work back before it has begun.
//
// It does nothing until the queue reaches the limit. From then on it is congested: work needs credit, which grows at
// about the rate at which the store commits. Each change is paid for as it is submitted, whoever has made it. Work that
// is let in takes an advance until it leaves, so that work which waits before it submits cannot flood the queue. At
// twice the limit nothing is let in. The congestion is over once credit goes unused.
//
// mu guards the fields below it, and the writes of limit and congested. While a ticket waits, either the timer is set
// or the queue is overfull, and the end of each group calls dispatch. So none is left waiting.
type window struct {
	link      *link
	load      atomic.Int64 // the weight of the changes that are queued or being committed
	limit     atomic.Int64 // capacity's
	congested atomic.Bool

	mu       sync.Mutex
	capacity capacity
	credit   float64
	credited time.Time             // up to when
	gates    container.List[*Gate] // at which tickets wait, the next to be served first
	timer    *time.Timer
}

func newWindow(l *link) *window {
	w := &window{link: l, capacity: newCapacity()}
	w.limit.Store(w.capacity.limit())
	return w
}

// Congested reports whether work that will submit a change must call Enter first.
func (w *window) Congested() bool { return w.congested.Load() }

// Enter reports whether the work may begin. If not, it waits for its Resume. Work that has begun must Leave.
func (w *window) Enter(t *Ticket) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.accrue()
	resumed := t.advance > 0
	switch {
	case !w.congested.Load(), resumed && !w.overfull():
		return true
	case w.gates.Empty() && w.credit > 0:
		w.lend(t)
		return true
	}
	gate := t.Gate
	if gate.waiting.Empty() {
		w.gates.Push(&gate.link, gate)
	}
	if resumed { // those before it were heavier than expected
		t.advance = 0
		gate.waiting.PushFront(&t.link, t)
	} else {
		gate.waiting.Push(&t.link, t)
		w.setTimerIfFirst(t)
	}
	return false
}

// Leave follows work that has submitted its change, or will have none. The caller holds no lock.
func (w *window) Leave(t *Ticket) {
	w.mu.Lock()
	w.credit += float64(t.advance)
	t.advance = 0
	w.unlockAndDispatch()
}

// Recall resumes a ticket out of turn, if it is waiting.
func (w *window) Recall(t *Ticket) {
	w.mu.Lock()
	waited := w.remove(t)
	w.mu.Unlock()
	if waited {
		t.Resume()
	}
}

// RecallAll is Recall for each ticket at a gate.
func (w *window) RecallAll(gate *Gate) {
	w.mu.Lock()
	var recalled []*Ticket
	for t := range gate.waiting.All() {
		w.remove(t)
		recalled = append(recalled, t)
	}
	w.mu.Unlock()
	for _, t := range recalled {
		t.Resume()
	}
}

// submitted counts a change. The test kit has no congestion: its store takes no time, and its clock may stand still.
func (w *window) submitted(weight int64) {
	load := w.load.Add(weight)
	if load < w.limit.Load() && !w.congested.Load() || w.link.rt.TestScheduler != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.congested.Swap(true) {
		w.credit -= float64(weight)
		return
	}
	w.credit = 0
	w.credited = time.Now()
}

// measure follows a commit that has succeeded.
func (w *window) measure(changes []*Change, took time.Duration) {
	var weight int64
	writing := 0
	for _, change := range changes {
		weight += change.weight
		if change.weight > 0 {
			writing++
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.accrue()
	w.capacity.measure(weight, writing, took)
	limit := w.capacity.limit()
	w.credit += float64(max(limit-w.limit.Swap(limit), 0)) / 2 // so that a store that has recovered is soon busy
}

// groupEnded follows a group, whose changes and those that were withdrawn from it had that weight.
func (w *window) groupEnded(weight int64) {
	w.mu.Lock()
	w.accrue()
	w.load.Add(-weight)
	w.unlockAndDispatch()
}

func (w *window) onTimer() {
	w.mu.Lock()
	w.unlockAndDispatch()
}

// The caller of each method below holds mu.

func (w *window) overfull() bool { return w.load.Load() >= 2*w.limit.Load() }

func (w *window) pace() float64 {
	if w.load.Load() < w.limit.Load() {
		return w.capacity.rate * paceBelowLimit
	}
	return w.capacity.rate * paceAboveLimit
}

// accrue brings the credit up to date, and ends the congestion if a whole window's worth is unused.
func (w *window) accrue() {
	if !w.congested.Load() {
		return
	}
	now, limit := time.Now(), w.limit.Load()
	w.credit = min(w.credit+w.pace()*now.Sub(w.credited).Seconds(), float64(limit))
	w.credited = now
	switch {
	case w.overfull(): // and no debt is kept, or the store would idle once it had caught up
		w.credit = 0
	case w.credit == float64(limit) && w.gates.Empty() && w.load.Load() < limit/2:
		w.congested.Store(false)
	}
}

func (w *window) lend(t *Ticket) {
	t.advance = w.capacity.change
	w.credit -= float64(t.advance)
}

func (w *window) remove(t *Ticket) (waited bool) {
	waited = t.Gate.waiting.Remove(&t.link)
	if waited && t.Gate.waiting.Empty() {
		w.gates.Remove(&t.Gate.link)
	}
	return waited
}

// unlockAndDispatch resumes as many tickets as there is credit for, one from each gate in turn.
func (w *window) unlockAndDispatch() {
	w.accrue()
	var resumed []*Ticket
	for w.credit > 0 && !w.gates.Empty() {
		gate := w.gates.First()
		t := gate.waiting.First()
		w.remove(t)
		if w.gates.Remove(&gate.link) {
			w.gates.Push(&gate.link, gate)
		}
		w.lend(t)
		resumed = append(resumed, t)
	}
	w.setTimer()
	w.mu.Unlock()
	for _, t := range resumed {
		t.Resume()
	}
}

// setTimerIfFirst leaves a timer that is set alone, or a stream of arrivals would put it off for ever.
func (w *window) setTimerIfFirst(t *Ticket) {
	if w.gates.First().waiting.First() == t {
		w.setTimer()
	}
}

// setTimer has dispatch called when there will be credit.
func (w *window) setTimer() {
	if w.gates.Empty() || w.overfull() {
		return
	}
	wait := time.Duration(max(-w.credit, 0)/w.pace()*float64(time.Second)) + time.Millisecond
	if w.timer == nil {
		w.timer = w.link.rt.AfterFunc(wait, w.onTimer)
	} else {
		w.timer.Reset(wait)
	}
}
