package entity

import (
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/container"
)

// putBack returns a call to the head of its queue, because its host has crashed or ended before it could begin.
func (s *shard) putBack(c *call) {
	s.mu.Lock()
	defer s.unlockAndAnswer()
	e := c.entity
	if c.isStored() {
		e.delivering = nil
		e.host.dequeued()
	}
	e.queue.PushFront(&c.link, c)
	e.count(c, 1)
	e.busy, c.queued = false, true
	s.review(e)
}

// assign gives the shard's new calls to h. The caller holds the kind's mutex, and calls reviewHosts afterwards.
// Until then a host whose state has just changed still accepts calls, so that none is refused in between.
func (s *shard) assign(h *host) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unserved = h != nil && h.is(leaving)
	if s.host != h {
		s.host = h
		s.deliveries.RetryNow()
	}
	if s.route != nil && (h == nil || s.unserved) {
		s.beginDrain()
	}
}

// reviewHosts follows a change to the hosts, and returns the calls that have ended, for the caller to answer.
// The caller also pumps the deliveries.
func (s *shard) reviewHosts() []*call {
	s.mu.Lock()
	defer s.mu.Unlock()
	var affected []*entity
	for _, e := range s.entities {
		if e.host != s.host || !e.host.runs() || !e.queue.Empty() || e.stay != nil {
			affected = append(affected, e)
		}
	}
	if s.kind.rt.TestScheduler != nil { // a map's order differs from one run to the next
		slices.SortFunc(affected, func(a, b *entity) int { return strings.Compare(a.key, b.key) })
	}
	for _, e := range affected {
		s.review(e)
	}
	answers := slices.Collect(s.answers.All())
	s.answers = container.List[*call]{}
	return answers
}

// review gives the calls of a host that has gone to the shard's present one, or else fails them.
func (s *shard) review(e *entity) {
	s.reviewStay(e)
	for c := range e.queue.All() {
		switch {
		case s.state() == elsewhere:
			s.takeBack(c)
		case !c.host.is(gone):
		case (s.host == nil || s.host.is(gone)) && s.route != nil:
			s.takeBack(c)
		case s.host == nil || s.host.is(gone):
			s.refuse(c, errHostGone)
		default:
			c.host.uncount(c)
			s.host.count(c)
		}
	}
	s.advance(e)
}
