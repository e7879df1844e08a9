package scheduler

import (
	"sync"

	"github.com/vertigo/vertigo/internal/executor"
)

// onDemandLane is a lane that has a goroutine only while it has work: a worker instance's, or an event loop's
// under the test kit. It is the executor.Scheduler of its mailboxes.
//
// Ready finds it asleep or awake under mu, and drive puts it to sleep under mu only if it has no work. So it has
// exactly one goroutine, or one on the way, whenever a mailbox is ready.
type onDemandLane struct {
	lane     executor.Lane
	source   goroutineSource
	hadSlice bool // this goroutine has had a slice

	mu    sync.Mutex
	ready executor.MailboxList
	awake bool
}

// goroutineSource gives on-demand lanes their goroutines.
type goroutineSource interface {
	// startLane has a goroutine call drive, and then sleepOrRestart.
	startLane(*onDemandLane)
	// contended reports whether others wait for one.
	contended() bool
}

func newOnDemandLane(source goroutineSource, config executor.LaneConfig) *onDemandLane {
	l := &onDemandLane{source: source}
	l.lane.Init(l, config)
	return l
}

func (l *onDemandLane) Home() *executor.Lane { return &l.lane }

func (l *onDemandLane) Ready(box *executor.Mailbox, _ *executor.Lane) {
	l.mu.Lock()
	l.ready.Push(box)
	wasAsleep := !l.awake
	l.awake = true
	l.mu.Unlock()
	if wasAsleep {
		l.source.startLane(l)
	}
}

func (l *onDemandLane) Next(unfinished *executor.Mailbox) *executor.Mailbox {
	l.mu.Lock()
	defer l.mu.Unlock()
	if unfinished != nil {
		l.ready.Push(unfinished)
	}
	if l.hadSlice && l.source.contended() {
		return nil
	}
	l.hadSlice = true
	return l.ready.Pop()
}

func (l *onDemandLane) drive(spare *executor.Fibers) {
	l.hadSlice = l.lane.MidSlice()
	l.lane.Drive(spare)
}

func (l *onDemandLane) sleepOrRestart() {
	l.mu.Lock()
	l.awake = l.lane.MidSlice() || l.ready.Len() > 0
	awake := l.awake
	l.mu.Unlock()
	if awake {
		l.source.startLane(l)
	}
}
