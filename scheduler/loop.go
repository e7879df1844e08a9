package scheduler

import (
	"runtime"
	"strconv"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

var loopLane = executor.LaneConfig{Turn: 64, Spare: 8192}

// loop is a lane with a goroutine of its own. The goroutine starts with the first task, parks when there
// is nothing to do, and ends once the loop is retired. A task that comes after that starts another,
// so a loop never refuses one.
type loop struct {
	rt      *core.Runtime
	role    core.Role
	lane    *executor.Lane
	wake    chan struct{}
	retired atomic.Bool
	fibers  executor.Fibers // whoever drives the lane owns them

	// parked says whether a goroutine waits on wake. The driver writes it before the lane sleeps, and
	// the one sender that wakes the lane reads it.
	parked bool
	// sharedAt is the lane's count of tasks when the loop last let other goroutines run.
	sharedAt uint64
}

func newLoop(rt *core.Runtime, index int) *loop {
	l := &loop{rt: rt, role: core.NewRole("loop-" + strconv.Itoa(index)), wake: make(chan struct{}, 1)}
	l.lane = executor.NewLane(l, loopLane)
	return l
}

func (l *loop) Wake(*executor.Lane) {
	if l.parked {
		l.wake <- struct{}{}
		return
	}
	l.rt.Go(l.role, l.run)
}

func (l *loop) KeepRunning(idle bool) bool {
	if l.shareProcessor(); !idle {
		return true
	}
	if l.retired.Load() {
		return false
	}
	l.parked = true
	if l.lane.Sleep() {
		// If retire came in between and found the lane awake, nobody else will wake it.
		if l.retired.Load() {
			l.lane.Interrupt()
		}
		<-l.wake
	}
	return true
}

// shareEvery is how many tasks a loop runs before it offers its processor to other goroutines.
const shareEvery = 8192

// shareProcessor matters because there are more loops than processors. Go would let a busy loop, or two that
// wake each other, keep one for 10 ms while the other loops wait.
func (l *loop) shareProcessor() {
	if ran := l.lane.Ran(); ran-l.sharedAt >= shareEvery {
		l.sharedAt = ran
		runtime.Gosched()
	}
}

func (l *loop) run() {
	asleep := false
	defer func() {
		if !asleep { // a task called runtime.Goexit
			l.rt.Go(l.role, l.run)
		}
	}()
	for !asleep {
		l.lane.Drive(&l.fibers)
		l.fibers.Close()
		l.parked = false
		asleep = l.lane.Sleep()
	}
}

func (l *loop) retire() {
	l.retired.Store(true)
	l.lane.Interrupt()
}
