package main

import (
	"math/rand/v2"
	"time"
)

// A lull lasts from a little less than the two seconds for which an added loop stays idle, to well over that.
const (
	minLull = 1900 * time.Millisecond
	maxLull = 3 * time.Second
)

// lull is a time in which no sender begins anything, so that added loops end and the traffic then needs new ones.
type lull struct {
	from   time.Time
	length time.Duration // which is added to the round's lifetime
}

// planLull puts a lull in the middle of every second round, on average, of those that last over a second.
func planLull(seed uint64, lifetime time.Duration) lull {
	random := rand.New(rand.NewPCG(0, seed))
	if lifetime <= time.Second || random.IntN(2) == 0 {
		return lull{}
	}
	return lull{time.Now().Add(lifetime / 2), minLull + upTo(random, maxLull-minLull)}
}

func (l lull) wait() {
	if l.length > 0 && time.Now().After(l.from) {
		time.Sleep(l.length - time.Since(l.from))
	}
}
