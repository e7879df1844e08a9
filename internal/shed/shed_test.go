package shed_test

import (
	"testing"

	"github.com/vertigo/vertigo/internal/shed"
	"github.com/vertigo/vertigo/internal/timer"
)

type stoppedClock struct {
	timer.Clock
	now timer.Instant
}

func (c stoppedClock) Now() timer.Instant { return c.now }

func TestOnlyAQueueThatHasMissedADeadlineRefusesAndOnlyWhatHasTooLittleLeft(t *testing.T) {
	var e shed.Estimate
	check := func(began timer.Instant, want bool) {
		t.Helper()
		if got := e.Admits(shed.Work{Began: began, Deadline: 1000}); got != want {
			t.Errorf("work that began at %d of 1000 was admitted: %v", began, got)
		}
	}
	e.Ended(shed.Work{Began: 1, Deadline: 1000}, stoppedClock{now: 2000}) // slow, but it had not queued
	check(999, true)
	e.Ended(shed.Work{Began: 950, Deadline: 1000}, stoppedClock{now: 1050})
	check(900, false)
	check(500, true)
	e.Clear()
	check(900, true)
}

func TestABatchIsRememberedByItsLongestPiece(t *testing.T) {
	var e shed.Estimate
	e.Admits(shed.Work{Began: 1000, Deadline: 1000})
	for began := range timer.Instant(100) {
		e.Ended(shed.Work{Began: 700 + began, Deadline: 1000}, stoppedClock{now: 900})
	}
	if e.Admits(shed.Work{Began: 800, Deadline: 1000}) {
		t.Error("a piece was admitted with no more time than the longest took")
	}
}
