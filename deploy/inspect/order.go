package inspect

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"
)

// trouble is why a row needs a look. A greater one comes first.
type trouble uint8

const (
	fine     trouble = iota
	changing         // starting or stopping
	restarted
	blocked  // it has held its loop or pool too long within the last minute
	losing   // it has had dead letters within the last minute
	behind   // it has held a message for a minute
	stalled  // messages wait for it, and it finishes none
	refusing // it has had refusals within the last minute
	panicked // it has had panics within the last minute
	restarting
	failed
	stuck
)

func (t trouble) MarshalJSON() ([]byte, error) {
	return json.Marshal([...]string{"", "changing", "restarted", "blocked", "dead letters", "behind", "stalled", "refusing", "panicked", "restarting", "failed", "stuck"}[t])
}

const (
	// clearLead is how many times busier than another a row must be to take its place.
	clearLead = 1.2
	// paceSpan is about how long a change of rate takes to count in full.
	paceSpan = 3 * time.Second
	// leastPace is that of a row which is taken to be idle.
	leastPace = 0.01
	// shortBacklog is one that may only be passing through.
	shortBacklog = 10
)

// rowID tells a row from all others, from one model to the next.
type rowID struct {
	list, name string
	index      int
}

// demand is what decides a row's place.
type demand struct {
	id      rowID
	trouble trouble
	backlog int
	rate    float64
}

// standing is what the next model needs to know of a row that is not idle.
type standing struct {
	place int
	pace  float64 // its rate, smoothed
}

// contender is a row on its way to its place.
type contender struct {
	demand
	standing     // its place is that in the last model, or else after all that had one
	at       int // among the rows
}

func (c *contender) isIdle() bool { return c.backlog == 0 && c.pace < leastPace }

// isClearlyAhead is for one that sorts before other.
func (c *contender) isClearlyAhead(other *contender) bool {
	if c.trouble != other.trouble || c.backlog > 0 {
		return c.trouble != other.trouble || float64(c.backlog) > clearLead*float64(other.backlog)
	}
	return c.pace > clearLead*other.pace
}

// rank sorts rows by trouble, backlog and rate. Those that are about as busy keep the order that they had, so they do
// not change places by chance. Otherwise equal rows keep the order that they come in.
func rank[T any](m *model, last interval, rows []T, demandOf func(*T) demand) {
	all := make([]contender, len(rows))
	for i := range rows {
		d := demandOf(&rows[i])
		if float64(d.backlog) < max(d.rate, shortBacklog) { // under a second's work
			d.backlog = 0
		}
		now := standing{math.MaxInt, d.rate}
		before, stood := last.standings[d.id]
		if stood {
			now = standing{before.place, before.pace + (d.rate-before.pace)*min(1, last.elapsed.Seconds()/paceSpan.Seconds())}
		}
		all[i] = contender{d, now, i}
	}
	slices.SortFunc(all, func(a, b contender) int {
		return cmp.Or(cmp.Compare(b.trouble, a.trouble), cmp.Compare(b.backlog, a.backlog), cmp.Compare(b.pace, a.pace), cmp.Compare(a.at, b.at))
	})
	for rest := all; len(rest) > 0; {
		n := 1
		for n < len(rest) && !rest[0].isClearlyAhead(&rest[n]) {
			n++
		}
		slices.SortStableFunc(rest[:n], func(a, b contender) int { return cmp.Compare(a.place, b.place) })
		rest = rest[n:]
	}
	unsorted := slices.Clone(rows)
	for place, c := range all {
		rows[place] = unsorted[c.at]
		if m.rated && !c.isIdle() {
			m.standings[c.id] = standing{place, c.pace}
		}
	}
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// byName puts "tenant-2" before "tenant-10".
func byName(a, b string) int {
	const digits = "0123456789"
	stemA, stemB := strings.TrimRight(a, digits), strings.TrimRight(b, digits)
	return cmp.Or(strings.Compare(stemA, stemB), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
