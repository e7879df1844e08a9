package main

import (
	"time"

	"github.com/vertigo/vertigo/test/clustersoak/control"
)

// entry is all that the journals say of one message.
type entry struct {
	outcome       control.Event // of the sender's call; zero if it never returned
	returned      time.Time
	handled, dead int
}

// route is a stream as one consumer sees it.
type route struct {
	control.Stream
	at control.Process
}

// ledger sorts the journals' records into stretches. It checks at once what no later record can put right.
type ledger struct {
	count  uint32
	recent []*stretch // the last few, so that a long run's memory is bounded
	latest map[route]uint32
}

func newLedger() *ledger { return &ledger{latest: map[route]uint32{}} }

func (l *ledger) current() *stretch { return l.recent[len(l.recent)-1] }

func (l *ledger) begin(e effect, victim control.Process) *stretch {
	l.count++
	l.recent = append(l.recent[max(0, len(l.recent)-2):], &stretch{
		number: l.count, effect: e, victim: victim,
		entries: map[control.ID]*entry{}, arrivals: map[route][]time.Time{}, furthest: map[route]uint32{},
		before: map[control.Process]control.Status{}, after: map[control.Process]control.Status{},
	})
	return l.current()
}

// add takes the next record of a process's journal.
func (l *ledger) add(at control.Process, r control.Record) {
	now, age := l.current(), int(l.count-r.ID.Stretch)
	if age >= len(l.recent) {
		now.found.add("a message came long after its stretch", "%v at %v", r.ID, at)
		return
	}
	s := l.recent[len(l.recent)-1-age]
	e := s.entries[r.ID]
	if e == nil {
		e = new(entry)
		s.entries[r.ID] = e
	}
	switch r.Event {
	case control.Damaged:
		now.found.add("a body was damaged", "%v at %v", r.ID, at)
	case control.DeadLetter:
		e.dead++
	case control.Handled:
		e.handled++
		way := route{r.ID.Stream, at}
		if last := l.latest[way]; r.ID.Number == last || e.handled > copies(r.ID) {
			now.found.add("a message was handled twice", "%v at %v", r.ID, at)
		} else if r.ID.Number < last {
			now.found.add("messages were out of order", "%v came to %v after %d", r.ID, at, last)
		}
		l.latest[way] = max(l.latest[way], r.ID.Number)
		s.furthest[way] = l.latest[way]
		s.arrivals[way] = append(s.arrivals[way], time.Unix(0, r.Nanos))
	default:
		e.outcome, e.returned = r.Event, time.Unix(0, r.Nanos)
	}
}

// copies returns how many consumers a message is for.
func copies(id control.ID) int {
	if id.Kind == control.News {
		return control.Slots
	}
	return 1
}
