// Package calendar reads the schedules of repeating reminders, and says when each comes next. It has no clock.
package calendar

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Schedule is a cron expression or an interval. It never changes.
type Schedule struct {
	text     string
	interval time.Duration // zero for a cron expression
	times    wallTimes
	zone     *time.Location
}

// Parse reads five cron fields, a descriptor such as "@daily", or "@every" and a duration. "CRON_TZ=" or "TZ=" and
// a zone may come first. Stores hold these texts, so what it has once accepted it must always accept.
func Parse(text string) (*Schedule, error) {
	fields := strings.Fields(text)
	s := &Schedule{text: strings.Join(fields, " "), zone: time.UTC}
	if err := s.read(fields); err != nil {
		return nil, fmt.Errorf("the schedule %q: %w", text, err)
	}
	return s, nil
}

func (s *Schedule) read(fields []string) (err error) {
	if !utf8.ValidString(s.text) {
		return errors.New("it is not UTF-8")
	}
	if len(fields) > 0 && namesZone(fields[0]) {
		_, name, _ := strings.Cut(fields[0], "=")
		s.zone, err = loadZone(name)
		fields = fields[1:]
	}
	switch {
	case err != nil:
	case len(fields) == 0:
		err = errors.New(`it has no times, such as "0 9 * * *" or "@every 90s"`)
	case namesZone(fields[0]):
		err = errors.New("it has two zones")
	case fields[0] == "@every":
		s.interval, err = parseInterval(fields[1:])
	default:
		s.times, err = parseWallTimes(fields)
	}
	return err
}

func namesZone(field string) bool {
	return strings.HasPrefix(field, "CRON_TZ=") || strings.HasPrefix(field, "TZ=")
}

// parseInterval does without package cron, which rounds to seconds and takes a negative duration for one second.
func parseInterval(fields []string) (time.Duration, error) {
	if len(fields) != 1 {
		return 0, errors.New("@every takes one duration, such as 1h30m")
	}
	interval, err := time.ParseDuration(fields[0])
	if err == nil && (interval <= 0 || interval%time.Millisecond != 0) {
		return 0, errors.New("the interval must be a positive, whole number of milliseconds")
	}
	return interval, err
}

// String returns the text, with one space between its fields.
func (s *Schedule) String() string { return s.text }

// Next returns the schedule's first time after both last and now. last is one of its times, or when it began:
// intervals count from that, so that lateness does not add up.
func (s *Schedule) Next(last, now time.Time) time.Time {
	if now.Before(last) {
		now = last
	}
	if s.interval > 0 {
		return now.Add(s.interval - now.Sub(last)%s.interval)
	}
	return s.times.nextIn(s.zone, now)
}
