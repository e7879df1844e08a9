package scheduler

import (
	"math"
	"math/rand/v2"
	"runtime"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

const (
	loopSlice = 64
	// sharedBatch is how many mailboxes a loop takes from the shared queue at once, unless tasks are known to block.
	sharedBatch = 32
	// shareEvery is how many tasks a loop runs before it offers its processor to other goroutines. Go would let a
	// busy loop keep one for 10 ms, and there are more loops than processors.
	shareEvery = 8192
	// maxAskAfter is the most tasks that a loop with quick mailboxes queued runs before it wakes another.
	maxAskAfter = 16384
)

// loop is a lane with a goroutine of its own. That goroutine starts when the loop is first woken, and is then:
//
//	running     slices from its two queues in alternation: pinned, which is its alone, and ready, which others steal from
//	searching   with both empty, it steals from the other loops
//	parked      with nothing found, it is in the idleSet and waits on wake
//	ended       in place of parked, once the loops are closed; a later task starts it again, so none is refused
//
// That is a standing loop. One that was added while others were blocked ends for good: see addedLoops.
//
// A mailbox in ready needs no wake-up, since the loop is awake and parks only when that is empty; if the loop is
// stuck in a task, the monitor moves it. One in pinnedInbox or the shared queue is put there before its sender
// looks for an idle loop, and the loop looks at both after it has become idle: see idleSet.
type loop struct {
	_     cacheLine
	lane  executor.Lane
	ready readyQueue

	// Whoever has made the loop awake owns these until it is idle again.
	pinned            pinnedQueue
	pinnedNext        bool // which queue has the next slice if both have mailboxes
	searching         bool
	parked            bool              // a goroutine waits on wake
	borrowed          bool              // see loops.runHere
	guest             *executor.Mailbox // the mailbox that the loop was borrowed, woken or added for
	sharedAt          uint64            // the lane's count of tasks when the loop last let other goroutines run
	askedAt, askAfter uint64            // the lane's count of tasks when the loop last woke another loop for quick mailboxes, and the least gap
	sharedWasLast     bool              // the last slice was of a lone mailbox from the shared queue, which may go first only every other slice
	fibers            executor.Fibers
	loops             *loops
	added             *addition // nil for a standing loop
	name              string
	role              executor.Role
	wake              chan struct{}
	started           bool
	_                 cacheLine

	dealt dealtTo
	_     cacheLine

	idle, listed atomic.Bool // see idleSet
	idleLink     container.Link[*loop]
	watched      atomic.Bool // see monitor
	pinnedInbox  sharedQueue
	busy         stopwatch
	watch        watch  // the watchdog owns it
	seenHead     uint32 // the monitor owns it
}

// cacheLine keeps apart fields that different cores write.
type cacheLine [64]byte

// Next implements executor.Driver.
func (l *loop) Next(unfinished *executor.Mailbox) *executor.Mailbox {
	if l.borrowed || l.guest != nil {
		return l.nextGuest(unfinished)
	}
	if l.added != nil && l.isSurplus() {
		l.giveAllAway(unfinished)
		return nil
	}
	box := l.nextQueued(unfinished)
	for box == nil {
		box = l.search()
		if box != nil {
			break
		}
		l.lane.Idle()
		if l.loops.closed.Load() || l.becomeIdle(true) && !l.park() {
			return nil
		}
		if l.guest != nil {
			return l.nextGuest(nil)
		}
		box = l.nextQueued(nil)
	}
	l.stopSearching()
	if !l.ready.empty() {
		l.loops.monitor.watch(l)
		if box.Slow() || l.mayAskForHelp() {
			l.askForHelp(box.Slow())
		}
	}
	if !l.loops.shared.empty() {
		l.loops.wakeOne()
	}
	return box
}

// park waits to be woken, and reports false if the loop is to end instead.
func (l *loop) park() bool {
	if l.added != nil {
		return l.parkAdded()
	}
	<-l.wake
	return true
}

func (l *loop) stopSearching() {
	if !l.searching {
		return
	}
	l.searching = false
	if l.loops.idle.stopSearching() {
		l.loops.wakeOne()
	}
}

// askForHelp has other loops take ready mailboxes. Where tasks block, a thief would only strand half of them behind
// its own slow slice, so they all go where each finds a loop for itself.
func (l *loop) askForHelp(slow bool) {
	blocking := slow && l.loops.added.len() > 0
	if !blocking && l.added == nil {
		l.loops.wakeOne()
		return
	}
	var boxes executor.MailboxList
	l.ready.steal(&boxes, blocking)
	l.loops.pushAllShared(&boxes)
}

// mayAskForHelp spaces out the wake-ups for quick mailboxes. One costs as much as a hundred quick tasks, and a
// helper that is needed stays awake, so the need to ask again and again shows that it is not.
func (l *loop) mayAskForHelp() bool {
	ran := l.lane.Ran()
	if ran-l.askedAt < l.askAfter {
		return false
	}
	l.askedAt, l.askAfter = ran, min(2*l.askAfter+1, maxAskAfter)
	return true
}

// nextQueued returns the mailbox that has waited longest in the queue that has the next slice, or nil.
func (l *loop) nextQueued(unfinished *executor.Mailbox) *executor.Mailbox {
	if ran := l.lane.Ran(); ran-l.sharedAt >= shareEvery {
		l.sharedAt = ran
		runtime.Gosched()
	}
	follower := l.pinned.endSlice(l.lane.Ran(), unfinished == nil)
	if follower != nil {
		return follower
	}
	l.takePinnedInbox()
	sharedFirst := !l.sharedWasLast
	l.sharedWasLast = false
	if !l.loops.shared.empty() {
		var taken executor.MailboxList
		if l.ready.room() == 0 { // or a loop that refills each slot that it frees would never take any
			for l.ready.steal(&taken, false); taken.Len() > 0; {
				l.loops.shared.push(taken.Pop())
			}
		}
		batch := sharedBatch
		if l.loops.added.len() > 0 {
			batch = 1
		}
		l.loops.shared.take(&taken, min(batch, l.ready.room()))
		if taken.Len() == 1 && (sharedFirst || unfinished == nil && l.pinned.waiting.Len() == 0 && l.ready.empty()) {
			l.sharedWasLast = true
			if unfinished != nil {
				l.push(unfinished)
			}
			return taken.Pop()
		}
		l.pushAll(&taken)
		l.askAfter = 0 // their senders left it to this loop to wake others
	}
	if unfinished != nil {
		if l.pinned.waiting.Len() == 0 && l.ready.empty() {
			return unfinished
		}
		l.push(unfinished)
	}
	if l.pinned.waiting.Len() == 0 {
		return l.ready.pop()
	}
	if l.pinnedNext = !l.pinnedNext; !l.pinnedNext {
		if box := l.ready.pop(); box != nil {
			return box
		}
	}
	return l.pinned.waiting.Pop()
}

func (l *loop) takePinnedInbox() {
	if !l.pinnedInbox.empty() {
		l.pinnedInbox.take(&l.pinned.waiting, math.MaxInt)
	}
}

// push queues a mailbox that is pinned to this loop, or to none.
func (l *loop) push(box *executor.Mailbox) {
	if _, pinned := box.Scheduler().(*pinnedTo); pinned {
		l.pinned.waiting.Push(box)
	} else {
		l.pushBalanced(box)
	}
}

func (l *loop) pushBalanced(box *executor.Mailbox) {
	if !l.ready.push(box) {
		l.loops.pushShared(box)
	}
}

func (l *loop) pushAll(boxes *executor.MailboxList) {
	for boxes.Len() > 0 {
		l.pushBalanced(boxes.Pop())
	}
}

// search steals half of a standing loop's ready mailboxes, and returns the first or nil.
func (l *loop) search() *executor.Mailbox {
	others := l.loops.startedLoops()
	if !l.loops.balanced || len(others) == 1 && others[0] == l {
		return nil
	}
	var stolen executor.MailboxList
	for i, first := 0, rand.IntN(len(others)); i < len(others) && stolen.Len() == 0; i++ {
		others[(first+i)%len(others)].ready.steal(&stolen, false)
	}
	box := stolen.Pop()
	l.pushAll(&stolen)
	return box
}

// becomeIdle reports false if the loop has work after all, and is still the caller's. With parks, the caller
// or another goroutine is to wait on wake.
func (l *loop) becomeIdle(parks bool) bool {
	s, searched := l.loops, l.searching
	l.parked, l.searching, l.askAfter = parks, false, 0
	s.idle.add(l)
	if searched && s.idle.stopSearching() {
		s.wakeOne() // most likely this very loop
	}
	if (!l.pinnedInbox.empty() || !s.shared.empty() || parks && s.closed.Load()) && s.idle.claim(l) {
		l.busy.update(l)
		return false
	}
	l.busy.update(l)
	return true
}

// resume sets going a loop that the caller has claimed.
func (l *loop) resume() {
	l.busy.update(l)
	if l.parked {
		l.wake <- struct{}{}
		return
	}
	if !l.started {
		l.started = true
		l.loops.noteStarted(l)
	}
	l.loops.rt.Go(l.role, l.run)
}

func (l *loop) run() {
	for idle := false; !idle; idle = l.becomeIdle(false) {
		l.lane.Drive(&l.fibers)
		l.fibers.Close()
	}
}
