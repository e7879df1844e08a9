package main

import (
	"testing"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestOverloadFiguresTellARecoveryFromACollapse(t *testing.T) {
	failingUntil := func(until time.Duration) []outcome {
		outcomes := schedule(0, 4*time.Second, 10)
		for i := range outcomes {
			o := &outcomes[i]
			o.ended = o.due
			if o.due >= time.Second && o.due <= until {
				o.err = eventbus.ErrTimeout
			}
		}
		return outcomes
	}
	testutil.Equal(t, successRate(failingUntil(time.Hour), 0, 2*time.Second), 5)
	testutil.Equal(t, recovery(failingUntil(1500*time.Millisecond), 2*time.Second), "0")
	testutil.Equal(t, recovery(failingUntil(2300*time.Millisecond), 2*time.Second), "300")
	testutil.Equal(t, recovery(failingUntil(time.Hour), 2*time.Second), "never")
}
