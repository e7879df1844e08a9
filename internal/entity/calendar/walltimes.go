package calendar

import (
	"errors"
	"math/bits"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// wallTimes are the readings of a clock that a cron expression matches. A reading is held as a time in UTC, and package
// cron sees no other zone, since it skips or doubles a time when clocks are changed.
type wallTimes struct {
	spec *cron.SpecSchedule
	// hourly times are not made up for when clocks skip them. frequent ones come again when clocks go back.
	hourly, frequent bool
}

func parseWallTimes(fields []string) (wallTimes, error) {
	const allHours = 1<<24 - 1
	text := strings.Join(fields, " ")
	if strings.Contains(text, "*-") || strings.Contains(text, "?-") { // package cron would ignore the rest
		return wallTimes{}, errors.New("a range cannot begin with * or ?")
	}
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return wallTimes{}, err
	}
	spec := parsed.(*cron.SpecSchedule) // only @every gives another type
	spec.Location = time.UTC
	if min(spec.Minute, spec.Hour, spec.Dom, spec.Month, spec.Dow) == 0 {
		return wallTimes{}, errors.New("a field has only commas")
	}
	w := wallTimes{spec: spec, hourly: spec.Hour&allHours == allHours}
	w.frequent = w.hourly || strings.HasPrefix(text, "*") && bits.OnesCount64(spec.Minute) > 1
	if w.after(time.Unix(0, 0)).IsZero() {
		return wallTimes{}, errors.New("its date never comes")
	}
	return w, nil
}

// after returns the first reading that follows one, or zero if there is never any.
func (w wallTimes) after(reading time.Time) time.Time {
	next := w.spec.Next(reading)
	if next.IsZero() { // package cron looks five years ahead, and a 29 February can be eight away
		return w.spec.Next(reading.AddDate(4, 0, 0))
	}
	return next
}

// nextIn returns the first time after now at which they come in a zone.
func (w wallTimes) nextIn(zone *time.Location, now time.Time) time.Time {
	for p := periodAt(zone, now); ; p = periodAt(zone, p.end) {
		next := w.after(w.lastPassed(p, now)).Add(-p.offset)
		if next.Before(p.start) { // clocks have skipped it
			next = p.start
		}
		if p.end.IsZero() || next.Before(p.end) {
			return next.UTC()
		}
	}
}

// lastPassed returns the reading after which to look in a period that has not ended by now.
func (w wallTimes) lastPassed(p period, now time.Time) time.Time {
	eve := p.start.Add(-time.Second)
	passed := later(now, eve).Add(p.offset)
	beforeChange := eve.Add(p.offsetBefore)
	switch {
	case p.offset > p.offsetBefore && !w.hourly && now.Before(p.start):
		return beforeChange
	case p.offset < p.offsetBefore && !w.frequent:
		return later(passed, beforeChange)
	}
	return passed
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
