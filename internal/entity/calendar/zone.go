package calendar

import (
	"fmt"
	"io/fs"
	"sync"
	"time"
	_ "time/tzdata" // a schedule that one host has stored must run on another, whose image may have no zones
)

// zones has each *time.Location by its name, since time.LoadLocation reads a file at every call.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	known, found := zones.Load(name)
	if found {
		return known.(*time.Location), nil
	}
	// A host's own zone may not be the next host's, and only its files know other spellings of a path.
	if name == "Local" || name == "localtime" || !fs.ValidPath(name) {
		return nil, fmt.Errorf("the zone must have a name such as Europe/Lisbon, not %q", name)
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("loading the zone %q: %w", name, err)
	}
	zones.Store(name, zone)
	return zone, nil
}

// period is a stretch of time in which a zone's clocks are not changed.
type period struct {
	start, end time.Time // either is zero if there is none
	// offset is how far its clocks are ahead of UTC, and offsetBefore how far they were until its start.
	offset, offsetBefore time.Duration
}

func periodAt(zone *time.Location, at time.Time) period {
	start, end := at.In(zone).ZoneBounds()
	if !end.IsZero() && !end.After(at) { // past a zone's table, package time ends a leap year a day early
		end = end.Add(24 * time.Hour)
	}
	return period{start: start, end: end, offset: offsetAt(zone, at), offsetBefore: offsetAt(zone, start.Add(-time.Second))}
}

func offsetAt(zone *time.Location, at time.Time) time.Duration {
	_, seconds := at.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}
