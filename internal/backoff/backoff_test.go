package backoff_test

import (
	"context"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var steady = backoff.Policy{First: time.Second, Longest: 5 * time.Second}

func TestPausesDoubleUpToTheLongest(t *testing.T) {
	var seconds []float64
	for _, failures := range []int{0, 1, 2, 3, 4, math.MaxInt} {
		seconds = append(seconds, steady.Pause(failures).Seconds())
	}
	testutil.Are(t, seconds, 1, 1, 2, 4, 5, 5)
}

func TestJitterTakesOffUpToItsShare(t *testing.T) {
	jittered := steady
	jittered.Jitter = 0.5
	var pauses []time.Duration
	for range 1000 {
		pauses = append(pauses, jittered.Pause(3))
	}
	shortest, longest := slices.Min(pauses), slices.Max(pauses)
	if shortest < 2*time.Second || longest > 4*time.Second || longest-shortest < time.Second {
		t.Errorf("the pauses go from %v to %v, want a spread within 2 s to 4 s", shortest, longest)
	}
}

func TestRetryEndsWhenItIsDoneOrCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		testutil.Takes(t, 7*time.Second, func() {
			testutil.OK(t, steady.Retry(t.Context(), func(number int) bool { return number == 4 }))
		})
		testutil.Takes(t, time.Minute, func() {
			err := steady.Retry(testutil.Within(t, t.Context(), time.Minute), func(int) bool { return false })
			testutil.Is(t, err, context.DeadlineExceeded)
		})
	})
}
