package stats_test

import (
	"fmt"
	"maps"
	"sync"
	"testing"

	"github.com/vertigo/vertigo/internal/stats"
)

func TestASlowFlowIsExactAndAFastOneIsClose(t *testing.T) {
	var w stats.FlowWindow
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for n := range 25_000 {
				w.Count("a", "b", "")
				if n%1000 == 0 {
					w.Count("b", "a", "")
				}
			}
		})
	}
	senders.Wait()
	counts := maps.Collect(w.All())
	if fast := counts[stats.Flow{From: "a", Address: "b"}]; fast < 80_000 || fast > 120_000 || counts[stats.Flow{From: "b", Address: "a"}] != 100 {
		t.Errorf("it counted %v", counts)
	}
	if n := testing.AllocsPerRun(10, func() { w.Count("c", "d", "e") }); n != 0 {
		t.Errorf("a count allocates %v times", n)
	}
}

func TestFlowsPastTheTablesSizeAreCountedTogether(t *testing.T) {
	var w stats.FlowWindow
	for n := range 8500 {
		w.Count("a", fmt.Sprint(n), "")
	}
	counts, total := maps.Collect(w.All()), uint64(0)
	for _, n := range counts {
		total += n
	}
	if total != 8500 || counts[stats.Flow{}] == 0 {
		t.Errorf("it counted %d, with %d unlisted", total, counts[stats.Flow{}])
	}
}
