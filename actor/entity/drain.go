package entity

import (
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/timer"
)

// admissions are the pauses for which a shard that is draining holds the calls that turns wait for. They grow, so that
// the shard does drain.
var admissions = backoff.Policy{First: 10 * time.Millisecond, Longest: defaultTurnLimit / 8}

// drain is how a shard lets its calls end, so that it can move. It holds new ones, and usually has none left in a moment.
//
// If some keys are still busy after a routeTick, then at each tick it spares the others: it lets in what it holds for
// them. So only the busy keys wait. It becomes strict, which ends that and turns other nodes' calls away, if its node
// is leaving or if it has found busy keys for too long. The shard's mutex guards it.
type drain struct {
	strict   bool
	strictAt timer.Instant
	busy     map[string]bool // the keys that have been found so
	spareAt  timer.Instant
	admitted int // how often calls that turns wait for have been let in
	admitAt  timer.Instant

	admitting, sparing bool // only during a tick
}

// The caller of each method below holds the shard's mutex.

// beginDrain begins to give the shard up.
func (s *shard) beginDrain() {
	d, now := &s.route.drain, s.kind.rt.Now()
	if s.state() == owned {
		s.setState(draining)
		*d = drain{strictAt: now, spareAt: now.Add(routeTick), admitAt: now.Add(admissions.First)}
		if s.host != nil {
			d.strictAt = now.Add(s.host.turnLimit).Add(s.host.turnLimit)
		}
		s.answerAllWatchers()
		s.askResidentsToLeave()
		s.checkDrained()
	}
	if s.state() == draining {
		s.tickIn(routeTick)
	}
}

// callBegun notes that the shard has accepted a call, which it must see through before it moves.
func (s *shard) callBegun() {
	if s.route != nil {
		s.route.accepted++
	}
}

// callEnded notes that a call which the shard had accepted has ended, or is no longer its own.
func (s *shard) callEnded() {
	if s.route != nil {
		s.route.accepted--
		s.checkDrained()
	}
}

func (s *shard) checkDrained() {
	if s.state() == draining && s.route.accepted == 0 {
		s.setState(drained)
		s.route.drain = drain{}
		s.kind.placement.Wake()
		s.tickIn(0) // which turns away what it holds for other nodes
	}
}

// letsIn reports whether a shard that is draining accepts a call now.
func (s *shard) letsIn(c *call) bool {
	d := &s.route.drain
	return s.host != nil && (d.admitting && c.awaited() || d.sparing && !d.busy[c.key])
}

// tickDrain routes the held calls of a shard that is draining.
func (s *shard) tickDrain(now timer.Instant) {
	d := &s.route.drain
	d.strict = d.strict || now >= d.strictAt || !s.host.delivers() || s.kind.rt.Closing()
	if now >= d.admitAt {
		d.admitting = true
		d.admitted++
		d.admitAt = now.Add(admissions.Pause(d.admitted + 1))
	}
	if !d.strict && now >= d.spareAt {
		d.sparing = s.findBusyKeys()
		d.spareAt = now.Add(routeTick)
	}
	s.routeHeld()
	s.deliveries.Pump()
	d.admitting = false
	d.sparing = false
	if !d.strict && s.state() == draining {
		s.tickIn(routeTick)
	}
}

// findBusyKeys reports whether there is one. It goes through all the entities only once the last that it found are done.
func (s *shard) findBusyKeys() (found bool) {
	d := &s.route.drain
	for key := range d.busy {
		if e := s.entities[key]; e != nil && (e.busy || e.stay != nil) {
			return true
		}
	}
	for key, e := range s.entities {
		if e.busy || e.stay != nil {
			if d.busy == nil {
				d.busy = map[string]bool{}
			}
			d.busy[key] = true
			found = true
		}
	}
	return found
}
