package stats_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/stats"
)

func TestRepeatsAreCountedTogetherAndTheOldestIsDropped(t *testing.T) {
	var log stats.IncidentLog
	for n := range 40 {
		log.Add(stats.NewIncident("here", n))
	}
	for n := range 3 {
		log.Add(stats.NewIncident("here", fmt.Sprintf("goroutine %d [running]:\nmain.f(0x%d)\n\tmain.go:1", n, n)))
	}
	recent := log.Recent()
	if log.Total() != 43 || len(recent) != 32 || recent[0].Count != 3 || recent[1].Text != "39" {
		t.Errorf("of %d, it kept %v", log.Total(), recent)
	}
	if !strings.Contains(recent[0].Text, "main.f(...)") {
		t.Errorf("the arguments are shown: %s", recent[0].Text)
	}
}
