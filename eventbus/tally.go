package eventbus

import "github.com/vertigo/vertigo/internal/core"

// maxUnusedTallies is how many addresses with no consumer keep counts of their own.
const maxUnusedTallies = 1024

// tally is the part of an address's counts that no receiver keeps. Receivers count what they accept and
// finish in any case, so a message that goes well never comes here. The table's mutex guards it.
type tally struct {
	name                     string
	sent, finished           uint64 // by receivers that have gone, and to other nodes
	unhandled, refused, dead uint64
	link                     core.Link[*tally]
}

func (t *tally) figures() core.AddressFigures {
	// Handled may wrap here. It comes right once the receivers' counts are added.
	return core.AddressFigures{Name: t.name, Sent: t.sent, Handled: t.finished - t.unhandled, Refused: t.refused, DeadLetters: t.dead}
}

// ledger is the tallies that are on no route.
type ledger struct {
	byName  map[string]*tally
	byAge   core.List[*tally]
	aging   int                    // the length of byAge, which pinned tallies leave
	rest    tally                  // the sum of those that were dropped
	pinned  func(name string) bool // a metric names it, and so it must never start again from zero
	leaving core.List[*receiver]   // replaced, or out of routing with messages to finish
}

func (l *ledger) keep(t *tally) {
	if l.byName == nil {
		l.byName = map[string]*tally{}
	}
	l.byName[t.name] = t
	l.byAge.Push(&t.link, t)
	l.aging++
	for oldest := range l.byAge.All() {
		if l.aging <= maxUnusedTallies || oldest == t {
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
func (l *ledger) touch(t *tally) *tally {
	if l.byAge.Remove(&t.link) {
		l.byAge.Push(&t.link, t)
	}
	return t
}

// awaits reports whether a receiver has yet to close its account with an address.
func (l *ledger) awaits(name string) bool {
	for rc := range l.leaving.All() {
		if rc.route.name == name {
			return true
		}
	}
	return false
}

func (l *ledger) take(name string) *tally {
	t := l.byName[name]
	if t != nil {
		if delete(l.byName, name); l.byAge.Remove(&t.link) {
			l.aging--
		}
	}
	return t
}

// note changes the tally of an address.
func (t *table) note(address string, change func(*tally)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(t.tallyOf(address))
}

// tallyOf returns the tally of an address. The caller holds mu.
func (t *table) tallyOf(address string) *tally {
	to := newTarget(address, shape{})
	if to.validate() != nil {
		return &t.ledger.rest
	}
	r := t.lookUp(&to.key)
	switch {
	case r == nil && t.ledger.byName[address] != nil:
		return t.ledger.touch(t.ledger.byName[address])
	case r == nil:
		added := &tally{name: address}
		t.ledger.keep(added)
		return added
	case r.tally == nil:
		r.tally = &tally{name: address}
	}
	return r.tally
}

// closeAccount moves the counts of a receiver that has left into its address's tally, once they are final.
// The caller holds mu.
func (t *table) closeAccount(rc *receiver) {
	if n := rc.acceptedSoFar(); rc.unrouted() && rc.finished.Load() == n && t.ledger.leaving.Remove(&rc.leaving) && n > 0 {
		tally := t.tallyOf(rc.route.name)
		tally.sent, tally.finished = tally.sent+n, tally.finished+n
	}
}

func (t *table) survey(s *core.Survey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	leaving := map[string]core.AddressFigures{}
	for rc := range t.ledger.leaving.All() {
		figures := leaving[rc.route.name]
		rc.survey(s, &figures)
		leaving[rc.route.name] = figures
	}
	report := func(figures core.AddressFigures) {
		if more, ok := leaving[figures.Name]; ok {
			figures.Add(more)
			delete(leaving, figures.Name)
		}
		s.EachAddress(figures)
	}
	for r := range t.each {
		report(r.survey(s))
	}
	for _, tally := range t.ledger.byName {
		report(tally.figures())
	}
	for name := range leaving {
		report(core.AddressFigures{Name: name})
	}
	if t.ledger.rest != (tally{}) {
		report(t.ledger.rest.figures())
	}
}

func (r *route) survey(s *core.Survey) core.AddressFigures {
	figures := core.AddressFigures{Name: r.name}
	if r.tally != nil {
		figures = r.tally.figures()
	}
	for _, receivers := range [...][]*receiver{r.roster.Load().receivers, r.standingBy} {
		for _, rc := range receivers {
			if !rc.unrouted() {
				figures.Consumers++
				rc.survey(s, &figures)
			}
		}
	}
	for _, remote := range r.remotes {
		figures.RemoteConsumers += int(remote.count)
	}
	return figures
}

func (r *receiver) survey(s *core.Survey, into *core.AddressFigures) {
	finished := r.finished.Load() // first, so that it is never ahead
	accepted := r.acceptedSoFar()
	into.Add(core.AddressFigures{Sent: accepted, Handled: finished, Backlog: int(accepted - finished)})
	s.Hold(&r.port, core.Holding{Backlog: int(accepted - finished), Finished: finished})
}
