package eventbus

import (
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/stats"
)

// maxRetiredCounters is how many addresses with no consumer keep counts of their own.
const maxRetiredCounters = 1024

// addressCounters is the part of an address's counts that no receiver keeps. Receivers count what they accept and
// finish in any case, so a message that goes well never comes here. The table's mutex guards it.
type addressCounters struct {
	name                     string
	sent, finished           uint64 // by receivers that have gone, and to other nodes
	forwarded                uint64 // those of sent that went to other nodes
	unhandled, refused, dead uint64
	link                     container.Link[*addressCounters]
}

func (c *addressCounters) stats() stats.Address {
	// Handled may wrap here. It comes right once the receivers' counts are added.
	return stats.Address{Name: c.name, Sent: c.sent, Forwarded: c.forwarded, Handled: c.finished - c.unhandled, Refused: c.refused, DeadLetters: c.dead}
}

// retiredCounters holds the counters that are on no route.
type retiredCounters struct {
	byName  map[string]*addressCounters
	byAge   container.List[*addressCounters]
	aging   int                       // the length of byAge, which pinned counters leave
	rest    addressCounters           // the sum of those that were dropped
	pinned  func(name string) bool    // a metric names it, and so it must never start again from zero
	leaving container.List[*receiver] // replaced, or out of routing with messages to finish

	leavingByName map[string]int
	shrinkers     struct {
		leaving container.Shrinker[string, int]
		byName  container.Shrinker[string, *addressCounters]
	}
}

func (r *retiredCounters) keep(c *addressCounters) {
	if r.byName == nil {
		r.byName = map[string]*addressCounters{}
	}
	r.byName[c.name] = c
	r.byAge.Push(&c.link, c)
	r.aging++
	for oldest := range r.byAge.All() {
		if r.aging <= maxRetiredCounters || oldest == c {
			return
		}
		r.byAge.Remove(&oldest.link)
		// With a receiver still leaving it stays, because its unhandled is to be taken from that one's count.
		r.aging--
		if r.leavingByName[oldest.name] == 0 && (r.pinned == nil || !r.pinned(oldest.name)) {
			r.shrinkers.byName.Delete(&r.byName, oldest.name)
			r.rest.sent, r.rest.finished = r.rest.sent+oldest.sent, r.rest.finished+oldest.finished
			r.rest.forwarded += oldest.forwarded
			r.rest.unhandled, r.rest.refused, r.rest.dead = r.rest.unhandled+oldest.unhandled, r.rest.refused+oldest.refused, r.rest.dead+oldest.dead
		}
	}
}

// touch makes c the last to be dropped.
func (r *retiredCounters) touch(c *addressCounters) *addressCounters {
	if r.byAge.Remove(&c.link) {
		r.byAge.Push(&c.link, c)
	}
	return c
}

func (r *retiredCounters) addLeaving(rc *receiver) {
	if r.leavingByName == nil {
		r.leavingByName = map[string]int{}
	}
	r.leaving.Push(&rc.leaving, rc)
	r.leavingByName[rc.route.name]++
}

// dropLeaving lets the counters of an address age again once its last receiver has left.
func (r *retiredCounters) dropLeaving(name string) {
	r.leavingByName[name]--
	if r.leavingByName[name] > 0 {
		return
	}
	r.shrinkers.leaving.Delete(&r.leavingByName, name)
	if c := r.take(name); c != nil {
		r.keep(c)
	}
}

func (r *retiredCounters) take(name string) *addressCounters {
	c := r.byName[name]
	if c != nil {
		delete(r.byName, name)
		if r.byAge.Remove(&c.link) {
			r.aging--
		}
	}
	return c
}

// count changes the counters of an address.
func (t *table) count(address string, change func(*addressCounters)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(t.countersOf(address))
}

// countSent counts a message that has gone to another node.
func (t *table) countSent(r *route) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counters := r.counters
	if r.members == 0 || counters == nil {
		counters = t.countersOf(r.name)
	} else {
		t.collectFirst(r)
	}
	counters.sent++
	counters.forwarded++
}

// countersOf returns the counters of an address. The caller holds mu.
func (t *table) countersOf(address string) *addressCounters {
	to := newTarget(address, types{})
	if to.validate() != nil {
		return &t.retired.rest
	}
	r := t.lookUp(&to.key)
	if r != nil {
		t.collectFirst(r)
	}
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
	n := rc.acceptedSoFar()
	if !rc.unrouted() || rc.finished.Load() != n || !t.retired.leaving.Remove(&rc.leaving) {
		return
	}
	if n > 0 {
		counters := t.countersOf(rc.route.name)
		counters.sent, counters.finished = counters.sent+n, counters.finished+n
	}
	t.retired.dropLeaving(rc.route.name)
}
