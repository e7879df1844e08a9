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

func (t *addressCounters) stats() stats.Address {
	// Handled may wrap here. It comes right once the receivers' counts are added.
	return stats.Address{Name: t.name, Sent: t.sent, Handled: t.finished - t.unhandled, Refused: t.refused, DeadLetters: t.dead}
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

func (l *retiredCounters) keep(t *addressCounters) {
	if l.byName == nil {
		l.byName = map[string]*addressCounters{}
	}
	l.byName[t.name] = t
	l.byAge.Push(&t.link, t)
	l.aging++
	for oldest := range l.byAge.All() {
		if l.aging <= maxRetiredCounters || oldest == t {
			return
		}
		if oldest.unhandled > 0 && l.awaits(oldest.name) { // that count is to be taken from the receiver's
			l.touch(oldest)
			continue
		}
		l.byAge.Remove(&oldest.link)
		if l.aging--; l.pinned == nil || !l.pinned(oldest.name) {
			delete(l.byName, oldest.name)
			l.rest.sent, l.rest.finished = l.rest.sent+oldest.sent, l.rest.finished+oldest.finished
			l.rest.unhandled, l.rest.refused, l.rest.dead = l.rest.unhandled+oldest.unhandled, l.rest.refused+oldest.refused, l.rest.dead+oldest.dead
		}
	}
}

// touch makes t the last to be dropped.
func (l *retiredCounters) touch(t *addressCounters) *addressCounters {
	if l.byAge.Remove(&t.link) {
		l.byAge.Push(&t.link, t)
	}
	return t
}

// awaits reports whether a receiver has yet to fold its counts into an address.
func (l *retiredCounters) awaits(name string) bool {
	for rc := range l.leaving.All() {
		if rc.route.name == name {
			return true
		}
	}
	return false
}

func (l *retiredCounters) take(name string) *addressCounters {
	t := l.byName[name]
	if t != nil {
		if delete(l.byName, name); l.byAge.Remove(&t.link) {
			l.aging--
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
