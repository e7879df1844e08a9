package core

import (
	"container/heap"
	"math"
	"sync"
	"time"
)

// Instant is a time on a runtime's monotonic clock.
type Instant time.Duration

// Add returns the instant d later, or the last there is.
func (t Instant) Add(d time.Duration) Instant {
	if d > math.MaxInt64-time.Duration(t) {
		return math.MaxInt64
	}
	return t + Instant(d)
}

// Ringer is told when its alarm is due, or, with ErrClosed, that its context ended first.
// It runs on any goroutine and must not block.
type Ringer interface {
	OnTimer(err error)
}

// Alarm is an entry in an agenda: a timer, a sleep or a timeout. Its agenda's mutex guards it.
type Alarm struct {
	when   Instant
	seq    uint64 // orders alarms that are due together
	place  int    // index in the heap plus one, or zero
	ringer Ringer
}

// Agenda rings alarms in order with a single runtime timer. Clearing an alarm leaves that timer alone,
// so a run of requests that are answered in time never touches it.
type Agenda struct {
	rt *Runtime

	mu      sync.Mutex
	alarms  alarmHeap
	seq     uint64
	timer   Timer
	armed   bool
	armedAt Instant
	ringing bool // a goroutine is in ring, and will arm the timer when it leaves
	closed  bool
}

// Timer is the part of *time.Timer that an agenda uses.
type Timer interface {
	Stop() bool
	Reset(time.Duration) bool
}

// Set schedules an alarm that is not set. It reports false if the agenda is closed.
func (a *Agenda) Set(alarm *Alarm, when Instant, ringer Ringer) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return false
	}
	a.seq++
	alarm.when, alarm.seq, alarm.ringer = when, a.seq, ringer
	heap.Push(&a.alarms, alarm)
	if !a.ringing && (!a.armed || when < a.armedAt) {
		a.arm(when)
	}
	return true
}

// Clear removes an alarm and reports whether it had yet to ring.
func (a *Agenda) Clear(alarm *Alarm) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if alarm.place == 0 {
		return false
	}
	heap.Remove(&a.alarms, alarm.place-1)
	return true
}

func (a *Agenda) arm(when Instant) {
	a.armed, a.armedAt = true, when
	delay := time.Duration(when - a.rt.Now())
	if a.timer == nil {
		a.timer = a.rt.afterFunc(delay, a.ring)
		return
	}
	a.timer.Reset(delay)
}

func (a *Agenda) ring() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ringing {
		return
	}
	a.ringing, a.armed = true, false
	for now := a.rt.Now(); len(a.alarms) > 0 && a.alarms[0].when <= now; {
		ringer := heap.Pop(&a.alarms).(*Alarm).ringer
		a.mu.Unlock()
		ringer.OnTimer(nil)
		a.mu.Lock()
	}
	a.ringing = false
	if len(a.alarms) > 0 {
		a.arm(a.alarms[0].when)
	}
}

func (a *Agenda) close() {
	a.mu.Lock()
	a.closed = true
	if a.timer != nil {
		a.timer.Stop()
	}
	ringers := make([]Ringer, len(a.alarms))
	for i, alarm := range a.alarms {
		alarm.place, ringers[i] = 0, alarm.ringer
	}
	a.alarms = nil
	a.mu.Unlock()
	for _, ringer := range ringers {
		ringer.OnTimer(ErrClosed)
	}
}

type alarmHeap []*Alarm

func (h *alarmHeap) Len() int { return len(*h) }

func (h *alarmHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.when < b.when || a.when == b.when && a.seq < b.seq
}

func (h *alarmHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].place, s[j].place = i+1, j+1
}

func (h *alarmHeap) Push(x any) {
	alarm := x.(*Alarm)
	*h = append(*h, alarm)
	alarm.place = len(*h)
}

func (h *alarmHeap) Pop() any {
	s, last := *h, len(*h)-1
	alarm := s[last]
	alarm.place, s[last], *h = 0, nil, s[:last]
	if cap(s) > 1024 && last < cap(s)/4 { // give back what a burst took
		*h = append(make(alarmHeap, 0, 2*last), *h...)
	}
	return alarm
}
