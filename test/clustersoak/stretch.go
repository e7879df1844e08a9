package main

import (
	"time"

	"github.com/vertigo/vertigo/test/clustersoak/control"
)

// effect says what a fault may do to messages.
type effect int

const (
	delays  effect = iota // nothing is lost or counted, and calls fail only for want of room
	closes                // the same, but calls to the victim may fail
	kills                 // what goes to the victim may be lost, if counted; so may the last that it sent
	cutsOff               // what goes to or from the victim may be lost, if counted
	cutsAll               // anything may be lost, if counted
)

const (
	// stallLimit is the longest silence between two healthy nodes while the third is impaired.
	stallLimit = 2 * time.Second
	// lastMoments is how long before its death a node may have accepted what it then neither sent nor counted.
	lastMoments = 2 * time.Second
)

// stretch is a time of traffic with one fault or none, and what is known of it.
type stretch struct {
	number   uint32
	effect   effect
	victim   control.Process
	killed   time.Time
	impaired struct{ from, to time.Time }

	entries       map[control.ID]*entry
	arrivals      map[route][]time.Time
	furthest      map[route]uint32 // the highest number handled
	before, after map[control.Process]control.Status
	found         findings // by the ledger
}

// exposed reports whether the fault lies on a stream's way.
func (s *stretch) exposed(stream control.Stream) bool {
	toVictim := stream.To == s.victim.Slot() || stream.To == control.Anyone
	switch s.effect {
	case closes, kills:
		return toVictim && stream.From != s.victim
	case cutsOff:
		return toVictim || stream.From == s.victim
	}
	return s.effect == cutsAll
}

// owed returns how many copies of a message must be handled, be dead letters or be counted.
func (s *stretch) owed(id control.ID, e *entry) int {
	switch {
	case e.outcome == control.Accepted:
		return 1
	case e.outcome != control.Published:
		return 0
	case !s.exposed(id.Stream):
		return copies(id)
	case s.effect == cutsAll, s.effect == cutsOff && id.From == s.victim:
		return 0 // a publish is for the consumers that its sender knows of, which may be none
	}
	return copies(id) - 1
}

func (s *stretch) judge() verdict {
	v := verdict{findings: s.found.clone()}
	lost := map[control.Process]uint64{}
	for id, e := range s.entries {
		v.handled, v.dead = v.handled+e.handled, v.dead+e.dead
		s.checkCall(&v, id, e)
		missing := s.owed(id, e) - e.handled - e.dead
		switch {
		case missing <= 0:
		case missing <= s.diedWithSender(id, e):
			v.excused += missing
		case s.effect >= kills && s.exposed(id.Stream) && e.outcome == control.Accepted:
			lost[id.From] += uint64(missing)
			v.lost += missing
		default:
			v.lost += missing
			v.unbalanced = true
			v.add("a message was lost with no fault to explain it", "%v", id)
		}
	}
	for process, after := range s.after {
		s.checkCounters(&v, process, after, lost[process])
	}
	s.checkProgress(&v)
	return v
}

// diedWithSender returns how many copies of a message may still have been with its sender when that was killed.
// None was for a consumer that a later message reached.
func (s *stretch) diedWithSender(id control.ID, e *entry) (count int) {
	if s.effect != kills || id.From != s.victim || s.killed.Sub(e.returned) > lastMoments {
		return 0
	}
	for at := range s.before {
		if (id.To == control.Anyone || id.To == at.Slot()) && s.furthest[route{id.Stream, at}] < id.Number {
			count++
		}
	}
	return count
}

// checkCall compares what the sender was told with what became of the message.
func (s *stretch) checkCall(v *verdict, id control.ID, e *entry) {
	refused := e.outcome == control.Full || e.outcome == control.Refused
	if refused {
		v.refused++
	}
	switch {
	case refused && e.handled > 0:
		v.add("a refused message was handled", "%v", id)
	case e.outcome == control.Answered && e.handled == 0:
		v.add("a request was answered and not handled", "%v", id)
	case e.outcome == 0 && (s.effect != kills || id.From != s.victim):
		v.add("a message came that nobody sent", "%v", id)
	case (e.outcome == control.Refused || e.outcome == control.Failed) && !s.exposed(id.Stream):
		v.add("a call failed with no fault to explain it", "%v", id)
	case id.Kind != control.Request && e.dead > 0 && e.handled+e.dead > copies(id):
		v.add("a dead letter was also handled, or made twice", "%v", id)
	}
}

func (s *stretch) checkCounters(v *verdict, process control.Process, after control.Status, lost uint64) {
	before := s.before[process]
	counted, missed := after.Undelivered-before.Undelivered, after.MissedFrames-before.MissedFrames
	v.counted += counted
	if lost > counted {
		v.unbalanced = true
		v.add("losses were not counted", "%v lost %d and counted %d", process, lost, counted)
	}
	if s.effect < kills && counted+missed > 0 {
		v.add("losses were counted while all was up", "%v counted %d undelivered and %d missed frames", process, counted, missed)
	}
	if after.Malformed > before.Malformed {
		v.add("something was malformed", "%v counted %d", process, after.Malformed-before.Malformed)
	}
}

// routes returns the ways between nodes that traffic must take. A group may give its copies to any member.
func (s *stretch) routes() (all []route) {
	for from := range s.after {
		for at := range s.after {
			for kind := control.Fast; kind < control.Grouped && from != at; kind++ {
				stream := control.Stream{From: from, Kind: kind, To: at.Slot()}
				if kind >= control.Shared {
					stream.To = control.Anyone
				}
				all = append(all, route{stream, at})
			}
		}
	}
	return all
}

// checkProgress looks for a silence between the two healthy nodes while the victim was impaired.
func (s *stretch) checkProgress(v *verdict) {
	for _, way := range s.routes() {
		if way.From == s.victim || way.at == s.victim {
			continue
		}
		last, longest := s.impaired.from, time.Duration(0)
		for _, arrival := range s.arrivals[way] {
			if arrival.After(last) && arrival.Before(s.impaired.to) {
				last, longest = arrival, max(longest, arrival.Sub(last))
			}
		}
		if longest = max(longest, s.impaired.to.Sub(last)); longest > stallLimit {
			v.add("traffic between healthy nodes stalled", "%s from %v to %v, for %v", way.Address(), way.From, way.at, longest)
		}
	}
}

// checkCoverage keeps a stretch from passing because nothing was sent.
func (s *stretch) checkCoverage(v *verdict) {
	for _, way := range s.routes() {
		if len(s.arrivals[way]) == 0 {
			v.add("no traffic flowed", "%s from %v to %v", way.Address(), way.From, way.at)
		}
	}
}
