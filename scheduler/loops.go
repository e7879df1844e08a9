package scheduler

import (
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

const readySlots = 256

// loops is a runtime's event loops, and what they share.
type loops struct {
	rt         *core.Runtime
	all        []*loop // the standing loops
	slots      int     // of each ready queue
	balanced   bool
	dealt      atomic.Uint64 // how many times deal has been called
	closed     atomic.Bool
	started    atomic.Pointer[[]*loop] // the standing loops that have ever run; only they are searched
	starting   sync.Mutex              // serialises the writers of started
	added      addedLoops
	monitor    monitor
	reinforcer reinforcer
	_          cacheLine
	shared     sharedQueue // for senders that are on no loop, and for what a loop cannot take or gives away
	_          cacheLine
	idle       idleSet
}

// newLoops numbers the loops from first.
func newLoops(rt *core.Runtime, first, count, slots int, balanced bool) *loops {
	s := &loops{rt: rt, slots: slots, balanced: balanced}
	s.monitor.loops = s
	s.reinforcer = reinforcer{loops: s, demand: readDemand, yield: runtime.Gosched, patience: minPatience}
	s.started.Store(new([]*loop))
	for i := range count {
		s.all = append(s.all, s.newLoop(first+i, executor.NewRole(loopName(first+i))))
	}
	for _, l := range slices.Backward(s.all) {
		s.idle.add(l)
	}
	return s
}

func loopName(number int) string { return "loop-" + strconv.Itoa(number) }

func (s *loops) newLoop(number int, role executor.Role) *loop {
	l := &loop{loops: s, name: loopName(number), role: role, wake: make(chan struct{}, 1)}
	config := executor.LaneConfig{SliceSize: loopSlice, Labels: role.Labels()}
	if s.balanced {
		l.ready.slots, config.Clock = make([]*executor.Mailbox, s.slots), s.rt
	}
	l.lane.Init(l, config)
	l.dealt = dealtTo{s, &l.lane}
	return l
}

// deal returns the next loop in rotation.
func (s *loops) deal() *loop { return s.all[(s.dealt.Add(1)-1)%uint64(len(s.all))] }

func (s *loops) startedLoops() []*loop { return *s.started.Load() }

func (s *loops) noteStarted(l *loop) {
	s.starting.Lock()
	defer s.starting.Unlock()
	s.started.Store(new(append(s.startedLoops(), l))) // a reader never looks past its own length
}

// wakeOne has an idle loop search, unless one does already. If none is idle, the monitor sees to it.
func (s *loops) wakeOne() {
	l := s.idle.claimSearcher()
	switch {
	case l != nil:
		l.resume()
	case s.idle.listed.Load() == 0:
		s.monitor.start()
	}
}

func (s *loops) wake(l *loop) {
	if s.idle.claim(l) {
		l.resume()
	}
}

func (s *loops) pushShared(box *executor.Mailbox) {
	s.shared.push(box)
	s.wakeOne()
}

// handOver is pushShared, but while every loop is idle it gives the mailbox straight to one.
func (s *loops) handOver(box *executor.Mailbox) {
	var l *loop
	if int(s.idle.listed.Load()) == len(s.all)+s.added.len() && s.shared.empty() {
		l = s.idle.claimAny()
	}
	if l == nil {
		s.pushShared(box)
		return
	}
	l.guest = box
	l.resume()
}

func (s *loops) pushAllShared(boxes *executor.MailboxList) {
	if boxes.Len() > 0 {
		s.shared.pushAll(boxes)
		s.wakeOne()
	}
}

// close lets each loop's goroutine end once it has nothing to do.
func (s *loops) close() {
	s.closed.Store(true)
	s.monitor.close()
	for _, l := range slices.Concat(s.startedLoops(), s.added.list()) {
		s.wake(l)
	}
}
