package scheduler

import (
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
	rt       *core.Runtime
	all      []*loop
	balanced bool
	dealt    atomic.Uint64 // how many times deal has been called
	closed   atomic.Bool
	started  atomic.Pointer[[]*loop] // the loops that have ever run; only they are searched
	starting sync.Mutex              // serialises the writers of started
	monitor  monitor
	_        cacheLine
	shared   sharedQueue // for senders that are on no loop, and for what a full readyQueue cannot take
	_        cacheLine
	idle     idleSet
}

// newLoops numbers the loops from first.
func newLoops(rt *core.Runtime, first, count, slots int, balanced bool) *loops {
	s := &loops{rt: rt, balanced: balanced}
	s.monitor.loops = s
	s.started.Store(new([]*loop))
	for i := range count {
		l := &loop{loops: s, role: executor.NewRole("loop-" + strconv.Itoa(first+i)), wake: make(chan struct{}, 1)}
		config := executor.LaneConfig{SliceSize: loopSlice, Labels: l.role.Labels()}
		if balanced {
			l.ready.slots, config.Clock = make([]*executor.Mailbox, slots), rt
		}
		l.lane.Init(l, config)
		l.dealt = dealtTo{s, &l.lane}
		s.all = append(s.all, l)
	}
	for _, l := range slices.Backward(s.all) {
		s.idle.add(l)
	}
	return s
}

// deal returns the next loop in rotation.
func (s *loops) deal() *loop { return s.all[(s.dealt.Add(1)-1)%uint64(len(s.all))] }

func (s *loops) startedLoops() []*loop { return *s.started.Load() }

func (s *loops) noteStarted(l *loop) {
	s.starting.Lock()
	defer s.starting.Unlock()
	s.started.Store(new(append(s.startedLoops(), l))) // a reader never looks past its own length
}

// wakeOne has an idle loop search, unless one does already.
func (s *loops) wakeOne() {
	if l := s.idle.claimSearcher(); l != nil {
		l.resume()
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

// close lets each loop's goroutine end once it has nothing to do.
func (s *loops) close() {
	s.closed.Store(true)
	s.monitor.close()
	for _, l := range s.startedLoops() {
		s.wake(l)
	}
}
