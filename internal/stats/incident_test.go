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
		log.Add(stats.NewIncident(fmt.Sprint("place ", n), n))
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

func TestIncidentsAreGroupedByWhereTheyHappened(t *testing.T) {
	var log stats.IncidentLog
	add := func(text string, line, instance int) {
		in := stats.NewIncident("", fmt.Sprintf("panic: %s\n\nmain.f()\n\t/shop/main.go:%d +0x1d\n", text, line))
		in.Instance = instance
		log.Add(in)
	}
	add("rare", 1, 0)
	for n := range 40 {
		add(fmt.Sprintf("order A-%d is bad", n), 2, n)
		add("no customer "+strings.Repeat("x", n), 3, 0)
	}
	var got []string
	for _, in := range log.Recent() {
		got = append(got, fmt.Sprint(in.ID, in.Count, in.Others))
	}
	if want := "3 40 false, 2 40 true, 1 1 false"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestTheLatestInstancesAreRememberedAndNoMore(t *testing.T) {
	var log stats.IncidentLog
	const added, kept = 20_000, 4096
	for n := range added {
		log.Add(stats.Incident{Instance: n, Count: 1})
	}
	instances := log.Instances()
	for n := added - kept; n < added; n++ {
		if _, ok := instances[stats.InstanceID{Index: n}]; !ok {
			t.Fatalf("instance %d is forgotten", n)
		}
	}
	if len(instances) > 2*kept {
		t.Errorf("%d are kept", len(instances))
	}
}
