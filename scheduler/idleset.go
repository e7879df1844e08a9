package scheduler

import (
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
)

// A loop is idle or awake, and an awake one may be searching: looking for work that is not in its own queues.
//
//	awake -> idle   by the loop, in add
//	idle -> awake   by whoever wins the swap of loop.idle, and must then set the loop going
//
// Whoever adds work does so and then looks for a loop to wake. A loop becomes idle, stops searching, and then
// looks for work once more. So one of the two sees the other, and no wake-up is lost.
//
// While one loop searches no other is woken, since a burst would wake them all. The request is noted in wanted
// instead. The searcher stops searching and then looks at that, so it either finds the note and acts on it, or its
// writer finds that nobody searches.
type idleSet struct {
	searching atomic.Int32
	wanted    atomic.Bool
	listed    atomic.Int32 // how many loops the stacks have; written under mu

	// The last loop to fall idle is the first woken, so few are in use, and added ones can end. A loop that is woken by
	// name stays in its stack until it is found there, so that pinned work takes no lock.
	mu              sync.Mutex
	standing, added container.List[*loop]
}

func (s *idleSet) stackOf(l *loop) *container.List[*loop] {
	if l.added != nil {
		return &s.added
	}
	return &s.standing
}

// add makes a loop idle.
func (s *idleSet) add(l *loop) {
	// In this order, against claimAny, which clears listed and then tries idle.
	l.idle.Store(true)
	if l.listed.Load() {
		return
	}
	s.mu.Lock()
	if !l.listed.Swap(true) {
		s.stackOf(l).PushFront(&l.idleLink, l)
		s.listed.Add(1)
	}
	s.mu.Unlock()
}

// remove forgets an awake loop that has ended.
func (s *idleSet) remove(l *loop) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.added.Remove(&l.idleLink) {
		s.listed.Add(-1)
	}
}

// claim makes a loop awake, and reports false if it already was.
func (s *idleSet) claim(l *loop) bool { return l.idle.Load() && l.idle.CompareAndSwap(true, false) }

// claimAny makes some idle loop awake and returns it, or nil.
func (s *idleSet) claimAny() *loop {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pop()
}

// claimSearcher is claimAny for a loop that is to search. It returns nil while another does.
func (s *idleSet) claimSearcher() *loop {
	if s.listed.Load() == 0 || s.leaveToSearcher() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leaveToSearcher() {
		return nil
	}
	l := s.pop()
	if l != nil {
		s.searching.Add(1)
		l.searching = true
	}
	return l
}

func (s *idleSet) leaveToSearcher() bool {
	if s.searching.Load() == 0 {
		return false
	}
	if !s.wanted.Load() {
		s.wanted.Store(true)
	}
	return s.searching.Load() != 0
}

// stopSearching reports whether another loop was wanted meanwhile.
func (s *idleSet) stopSearching() (wanted bool) {
	s.searching.Add(-1)
	return s.wanted.Load() && s.wanted.Swap(false)
}

// pop claims the topmost loop that is still idle, a standing one if it can, or returns nil. The caller holds mu.
func (s *idleSet) pop() *loop {
	for {
		l := s.standing.First()
		if l == nil {
			l = s.added.First()
		}
		if l == nil {
			return nil
		}
		s.stackOf(l).Remove(&l.idleLink)
		s.listed.Add(-1)
		l.listed.Store(false)
		if s.claim(l) {
			return l
		}
	}
}
