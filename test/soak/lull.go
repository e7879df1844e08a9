package main

import "time"

// lull is a time in which no sender begins anything, so that the loops go idle and the traffic then finds them so.
type lull struct{ from, until time.Time }

// planLull gives about one round in three a lull, for the middle half of its life.
func planLull(seed uint64, lifetime time.Duration) lull {
	if seed%3 != 0 {
		return lull{}
	}
	now := time.Now()
	return lull{now.Add(lifetime / 4), now.Add(lifetime * 3 / 4)}
}

func (l lull) wait() {
	if time.Now().After(l.from) {
		time.Sleep(time.Until(l.until))
	}
}
