package main

import (
	"maps"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/test/clustersoak/control"
)

const a, b, victim control.Process = 0, 1, 2

// story is a stretch whose records are written by hand.
type story struct {
	*stretch
	ledger *ledger
	now    time.Time
}

// tell records a call's outcome, and then that each of the processes handled the message.
func (s story) tell(stream control.Stream, number uint32, outcome control.Event, handlers ...control.Process) {
	r := control.Record{ID: control.ID{Stream: stream, Stretch: s.number, Number: number}, Event: outcome, Nanos: s.now.UnixNano()}
	s.ledger.add(stream.From, r)
	for _, at := range handlers {
		r.Event = control.Handled
		s.ledger.add(at, r)
	}
}

func TestTheRules(t *testing.T) {
	const (
		accepted, published = control.Accepted, control.Published
		unexplained         = "lost with no fault"
	)
	between, inward := control.Stream{From: a, To: b.Slot()}, control.Stream{From: a, To: victim.Slot()}
	outward := control.Stream{From: victim, To: a.Slot()}
	shared := control.Stream{From: a, Kind: control.Shared, To: control.Anyone}
	news := control.Stream{From: a, Kind: control.News, To: control.Anyone}
	count := func(s story, n uint64) { s.after[a] = control.Status{Undelivered: n} }
	for name, c := range map[string]struct {
		effect effect
		story  func(story)
		want   string
	}{
		"handled":             {delays, func(s story) { s.tell(between, 1, accepted, b) }, ""},
		"a dead letter":       {delays, func(s story) { s.tell(between, 1, accepted); s.tell(between, 1, control.DeadLetter) }, ""},
		"both":                {delays, func(s story) { s.tell(between, 1, accepted, b); s.tell(between, 1, control.DeadLetter) }, "also handled"},
		"lost":                {delays, func(s story) { s.tell(between, 1, accepted) }, unexplained},
		"lost in a close":     {closes, func(s story) { s.tell(inward, 1, accepted) }, unexplained},
		"counted in a close":  {closes, func(s story) { count(s, 1) }, "while all was up"},
		"lost and counted":    {kills, func(s story) { s.tell(inward, 1, accepted); count(s, 5) }, ""},
		"counted too few":     {kills, func(s story) { s.tell(inward, 1, accepted); s.tell(inward, 2, accepted); count(s, 1) }, "not counted"},
		"lost by bystanders":  {cutsOff, func(s story) { s.tell(between, 1, accepted); count(s, 1) }, unexplained},
		"died with sender":    {kills, func(s story) { s.tell(outward, 1, accepted) }, ""},
		"lost before a later": {kills, func(s story) { s.tell(outward, 1, accepted); s.tell(outward, 2, accepted, a) }, unexplained},
		"lost long before":    {kills, func(s story) { s.tell(outward, 1, accepted); s.killed = s.now.Add(time.Minute) }, unexplained},
		"twice on two nodes":  {cutsAll, func(s story) { s.tell(shared, 1, accepted, a, b) }, "twice"},
		"twice on one":        {cutsAll, func(s story) { s.tell(news, 1, published, b, b) }, "twice"},
		"out of order":        {cutsAll, func(s story) { s.tell(between, 2, accepted, b); s.tell(between, 1, accepted, b) }, "out of order"},
		"a copy short":        {delays, func(s story) { s.tell(news, 1, published, a, b) }, unexplained},
		"no copy for victim":  {kills, func(s story) { s.tell(news, 1, published, a, b) }, ""},
		"refused and handled": {cutsAll, func(s story) { s.tell(between, 1, control.Refused, b) }, "refused message was handled"},
		"a failed call":       {kills, func(s story) { s.tell(between, 1, control.Failed) }, "call failed"},
		"damaged":             {cutsAll, func(s story) { s.tell(between, 1, control.Damaged) }, "damaged"},
		"malformed":           {cutsAll, func(s story) { s.after[b] = control.Status{Malformed: 1} }, "malformed"},
		"a stall":             {delays, func(s story) { s.impaired.from, s.impaired.to = s.now, s.now.Add(shortFault) }, "stalled"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger()
			s := story{l.begin(c.effect, victim), l, time.Now()}
			s.killed, s.after = s.now, map[control.Process]control.Status{a: {}, b: {}, victim: {}}
			s.before = maps.Clone(s.after)
			c.story(s)
			err := s.judge().err()
			if c.want == "" {
				testutil.OK(t, err)
			} else {
				testutil.Says(t, err, c.want)
			}
		})
	}
}
