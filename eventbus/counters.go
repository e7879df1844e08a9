package eventbus

import (
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
)

// maxRetiredCounters is how many addresses with no consumer keep counts of their own.
const maxRetiredCounters = 1024

// addressCounters is the part of an address's counts that no receiver keeps. Receivers count what they accept and
// finish in any case, so a message that goes well never comes here. The table's mutex guards it.
type addressCounters struct {
	name                     string
	sent, finished           uint64 // by receivers that have gone, and to other nodes
	unhandled, refused, dead uint64
	link                     container.Link[*addressCounters]
}

func (c *addressCounters) stats() stats.Address {
	// Handled may wrap here. It comes right once the receivers' counts are added.
	return stats.Address{Name: c.name, Sent: c.sent, Handled: c.finished - c.unhandled, Refused: c.refused, DeadLetters: c.dead}
}

// retiredCounters holds the counters that are on no route.
type retiredCounters struct {
	byName  map[string]*addressCounters
	byAge   container.List[*addressCounters]
	aging   int                       // the length of byAge, which pinned counters leave
	rest    addressCounters           // the sum of those that were dropped
	pinned  func(name string) bool    // a metric names it, and so it must never start again from zero
	leaving container.List[*receiver] // replaced, or out of routing with messages to finish
}

func (r *retiredCounters) keep(t *addressCounters) {
	if r.byName == nil {
		r.byName = map[string]*addressCounters{}
	}
	r.byName[t.name] = t
	r.byAge.Push(&t.link, t)
	r.aging++
	for oldest := range r.byAge.All() {
		if r.aging <= maxRetiredCounters || oldest == t {
			return
		}
		if oldest.unhandled > 0 && r.awaits(oldest.name) { // that count is to be taken from the receiver's
			r.touch(oldest)
			continue
		}
		r.byAge.Remove(&oldest.link)
		if r.aging--; r.pinned == nil || !r.pinned(oldest.name) {
			delete(r.byName, oldest.name)
			r.rest.sent, r.rest.finished = r.rest.sent+oldest.sent, r.rest.finished+oldest.finished
			r.rest.unhandled, r.rest.refused, r.rest.dead = r.rest.unhandled+oldest.unhandled, r.rest.refused+oldest.refused, r.rest.dead+oldest.dead
		}
	}
}

// touch makes c the last to be dropped.
func (r *retiredCounters) touch(t *addressCounters) *addressCounters {
	if r.byAge.Remove(&t.link) {
		r.byAge.Push(&t.link, t)
	}
	return t
}

// awaits reports whether a receiver has yet to fold its counts into an address.
func (r *retiredCounters) awaits(name string) bool {
	for rc := range r.leaving.All() {
		if rc.route.name == name {
			return true
		}
	}
	return false
}

func (r *retiredCounters) take(name string) *addressCounters {
	t := r.byName[name]
	if t != nil {
		if delete(r.byName, name); r.byAge.Remove(&t.link) {
			r.aging--
		}
	}
	return t
}

// count changes the counters of an address.
func (t *table) count(address string, change func(*addressCounters)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(t.countersOf(address))
}

// countersOf returns the counters of an address. The caller holds mu.
func (t *table) countersOf(address string) *addressCounters {
	to := newTarget(address, types{})
	if to.validate() != nil {
		return &t.retired.rest
	}
	r := t.lookUp(&to.key)
	switch {
	case r == nil && t.retired.byName[address] != nil:
		return t.retired.touch(t.retired.byName[address])
	case r == nil:
		added := &addressCounters{name: address}
		t.retired.keep(added)
		return added
	case r.counters == nil:
		r.counters = &addressCounters{name: address}
	}
	return r.counters
}

// foldCounters moves the counts of a receiver that has left into its address's counters, once they are final.
// The caller holds mu.
func (t *table) foldCounters(rc *receiver) {
	if n := rc.acceptedSoFar(); rc.unrouted() && rc.finished.Load() == n && t.retired.leaving.Remove(&rc.leaving) && n > 0 {
		counters := t.countersOf(rc.route.name)
		counters.sent, counters.finished = counters.sent+n, counters.finished+n
	}
}

func (t *table) collect(s *core.Collection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	leaving := map[string]stats.Address{}
	for rc := range t.retired.leaving.All() {
		sum := leaving[rc.route.name]
		rc.collect(s, &sum)
		leaving[rc.route.name] = sum
	}
	report := func(sum stats.Address) {
		if more, ok := leaving[sum.Name]; ok {
			sum.Add(more)
			delete(leaving, sum.Name)
		}
		s.EachAddress(sum)
	}
	for r := range t.each {
		report(r.collect(s))
	}
	for _, counters := range t.retired.byName {
		report(counters.stats())
	}
	for name := range leaving {
		report(stats.Address{Name: name})
	}
	if t.retired.rest != (addressCounters{}) {
		report(t.retired.rest.stats())
	}
}

func (r *route) collect(s *core.Collection) stats.Address {
	sum := stats.Address{Name: r.name}
	if r.counters != nil {
		sum = r.counters.stats()
	}
	for _, receivers := range [...][]*receiver{r.receivers.Load().list, r.standingBy} {
		for _, rc := range receivers {
			if !rc.unrouted() {
				sum.Consumers++
				rc.collect(s, &sum)
			}
		}
	}
	for _, remote := range r.remotes {
		sum.RemoteConsumers += int(remote.count)
	}
	return sum
}

func (r *receiver) collect(s *core.Collection, into *stats.Address) {
	finished := r.finished.Load() // first, so that it is never ahead
	accepted := r.acceptedSoFar()
	into.Add(stats.Address{Sent: accepted, Handled: finished, Backlog: int(accepted - finished)})
	s.AddMailbox(&r.port, stats.Mailbox{Backlog: int(accepted - finished), Finished: finished})
}
