package stats_test

import (
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/stats"
)

func TestTheSlowestCommitIsThatOfTheLastMinute(t *testing.T) {
	var times stats.CommitTimes
	times.Add(0, 3*time.Second, true)
	times.Add(30*time.Second, 31*time.Second, false)
	for now, slowest := range map[time.Duration]time.Duration{40 * time.Second: 3 * time.Second, 70 * time.Second: time.Second, time.Hour: 0} {
		if got := times.Read(now); got != (stats.Commits{Count: 2, Failed: 1, Total: 4 * time.Second, Slowest: slowest}) {
			t.Errorf("at %v: %+v", now, got)
		}
	}
}
