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
	// trialLife is the age from which a loop that is on trial ends with its slice.
	trialLife = 10 * time.Millisecond
)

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
	link      container.Link[*loop] // in addedLoops
	expiry    *time.Timer           // the loop's goroutine owns it
	trialEnds timer.Instant         // zero unless the loop is on trial
}

func (a *addedLoops) len() int { return int(a.count.Load()) }

func (a *addedLoops) list() []*loop {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(a.loops.All())
}

// addLoop returns an awake loop that will run first before anything else. The caller must call its runAdded.
func (s *loops) addLoop(first *executor.Mailbox, onTrial bool) *loop {
	a := &s.added
	a.mu.Lock()
	defer a.mu.Unlock()
	l := s.newLoop(2*len(s.all)+a.made, addedRole) // after the numbers of the groups' loops
	l.added, l.guest = new(addition), first
	if onTrial {
		l.added.trialEnds = s.rt.Now() + timer.Instant(trialLife)
	}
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
	l.loops.monitor.dropSlots(l)
	l.loops.idle.remove(l)
	a := &l.loops.added
	a.mu.Lock()
	defer a.mu.Unlock()
	a.loops.Remove(&l.added.link)
	a.count.Add(-1)
}

// endsTrial reports whether the loop is to end now, in which case it has given its work away.
func (l *loop) endsTrial(unfinished *executor.Mailbox) bool {
	if l.added.trialEnds == 0 || l.loops.rt.Now() < l.added.trialEnds {
		return false
	}
	for box := l.ready.pop(); box != nil; box = l.ready.pop() {
		l.loops.pushShared(box)
	}
	if unfinished != nil {
		l.loops.pushShared(unfinished)
	}
	return true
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
