package scheduler

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/timer"
)

const (
	// idleLife is how long an added loop stays with nothing to do.
	idleLife = 2 * time.Second
	// A busy one tries every so often how long a goroutine waits for a processor, and ends if that is over crowdedWait.
	crowdPeriod = 10 * time.Millisecond
	crowdedWait = 5 * time.Millisecond
	// quickSlices is how many slices in a row read no clock, once two have ended within quickGap.
	quickSlices = 63
	quickGap    = 50 * time.Microsecond
)

// addedInProcess counts the added loops of all runtimes, which share Go's limit on threads.
var addedInProcess atomic.Int32

var addedRole = executor.NewRole("loop-added")

// addedLoops are the loops that the reinforcer has added, and that have not ended. There can be thousands, so nobody
// searches them for work. They put what they cannot run soon on the shared queue, and are woken only when no standing
// loop is idle.
//
// An added loop ends only while it is awake, with its ready queue empty. So nobody is about to wake it, and it holds
// no mailbox. The standing loops never end for good, so whatever is on the shared queue is still run.
type addedLoops struct {
	count atomic.Int32 // written under mu

	mu    sync.Mutex
	loops container.List[*loop]
	made  int
}

// addition is what only an added loop has.
type addition struct {
	link container.Link[*loop] // in addedLoops

	// The loop's goroutine owns these.
	expiry          *time.Timer
	readAt, triedAt timer.Instant // when it last read the clock, and tried the wait for a processor
	untimed         int           // slices until it reads the clock again
}

func (a *addedLoops) len() int { return int(a.count.Load()) }

func (a *addedLoops) list() []*loop {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(a.loops.All())
}

// addLoop returns an awake loop that will run first before anything else. The caller must call its runAdded.
func (s *loops) addLoop(first *executor.Mailbox) *loop {
	a := &s.added
	a.mu.Lock()
	defer a.mu.Unlock()
	l := s.newLoop(2*len(s.all)+a.made, addedRole) // after the numbers of the groups' loops
	l.added, l.guest = &addition{triedAt: s.rt.Now()}, first
	addedInProcess.Add(1)
	a.made++
	a.loops.Push(&l.added.link, l)
	a.count.Add(1)
	return l
}

func (l *loop) runAdded() {
	l.lane.Drive(&l.fibers)
	l.fibers.Close()
	l.stopSearching()
	l.lane.Retire()
	addedInProcess.Add(-1)
	l.loops.monitor.dropSlots(l)
	l.loops.idle.remove(l)
	a := &l.loops.added
	a.mu.Lock()
	defer a.mu.Unlock()
	a.loops.Remove(&l.added.link)
	a.count.Add(-1)
}

// isSurplus reports whether so many goroutines compute that one loop fewer would do as much, and sooner for the others.
func (l *loop) isSurplus() bool {
	a, rt := l.added, l.loops.rt
	if a.untimed > 0 {
		a.untimed--
		return false
	}
	now := rt.Now()
	if time.Duration(now-a.readAt) < quickGap {
		a.untimed = quickSlices
	}
	a.readAt = now
	if time.Duration(now-a.triedAt) < crowdPeriod {
		return false
	}
	l.loops.reinforcer.yield()
	a.triedAt = rt.Now()
	return time.Duration(a.triedAt-now) > crowdedWait
}

// giveAllAway empties a loop that is about to end.
func (l *loop) giveAllAway(unfinished *executor.Mailbox) {
	for box := l.ready.pop(); box != nil; box = l.ready.pop() {
		l.loops.pushShared(box)
	}
	if unfinished != nil {
		l.loops.pushShared(unfinished)
	}
}

// parkAdded waits to be woken. It reports false if the loop has claimed itself instead, in order to end.
func (l *loop) parkAdded() bool {
	if l.added.expiry == nil {
		l.added.expiry = time.NewTimer(idleLife)
	}
	defer l.added.expiry.Stop()
	for {
		l.added.expiry.Reset(idleLife)
		select {
		case <-l.wake:
			return true
		case <-l.added.expiry.C:
			if l.loops.idle.claim(l) {
				return false
			}
		}
	}
}
