package actortest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// maxLooks is how often one test finds out where a verticle blocks, which takes a dump of every goroutine.
const maxLooks = 50

// blockLog is what a test has logged of blocked loops, over all its schedules. The main goroutine of the current
// bubble owns it.
type blockLog struct {
	looks  map[string]int // by verticle
	logged map[string]bool
}

// FailOnBlocking fails the test, from now on, if virtual time has to pass while a task blocks its instance, as in
// time.Sleep or on a channel. Otherwise that is only logged. Workers and blocking functions may block.
func (k *Kit) FailOnBlocking() { k.locked(func() { k.blockingFails = true }) }

// watched returns run, which is one step of a loop, made to list that loop until it returns.
func (ts *testScheduler) watched(th *thread, lane *executor.Lane, run func()) func() {
	return func() {
		ts.mu.Lock()
		ts.onLoop[th] = lane
		ts.mu.Unlock()
		defer func() {
			ts.mu.Lock()
			defer ts.mu.Unlock()
			delete(ts.onLoop, th)
		}()
		run()
	}
}

// takeUnfinished returns the loops that are in a step, once for each step.
func (ts *testScheduler) takeUnfinished() (lanes []*executor.Lane) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if len(ts.onLoop) == 0 {
		return nil
	}
	for _, th := range slices.SortedFunc(maps.Keys(ts.onLoop), func(a, b *thread) int { return cmp.Compare(a.id, b.id) }) {
		lanes = append(lanes, ts.onLoop[th])
	}
	clear(ts.onLoop)
	return lanes
}

// reportBlockedLoops is called when every goroutine is blocked and there is no step to take, so that only the clock
// can go on. A task that waits has ended its step, and so a loop that is still in one is blocked.
func (k *Kit) reportBlockedLoops() {
	var goroutines []goroutine
	for _, lane := range k.scheduler.takeUnfinished() {
		owner, id, _ := lane.Probe()
		if owner == nil || core.ContextOf(owner).Runtime().Killed.Load() {
			continue
		}
		var fails bool
		k.locked(func() { fails = k.blockingFails && !k.t.Failed() })
		name, _, _ := strings.Cut(nameOf(core.ContextOf(owner)), "[") // its instances share their code
		k.blocks.looks[name]++
		if k.blocks.looks[name] > maxLooks && !fails {
			continue
		}
		if goroutines == nil {
			goroutines = k.goroutines()
		}
		report := fmt.Sprintf("actortest: %s blocks its event loop%s, which holds up its instance; "+
			"to let that go on, wait with vertigo.Sleep or future.Blocking", name, whereBlocked(goroutines, id))
		if fails {
			k.t.Error(report)
		} else if !k.blocks.logged[report] {
			k.t.Log(report)
		}
		k.blocks.logged[report] = true
	}
}

func whereBlocked(goroutines []goroutine, id int64) string {
	for _, g := range goroutines {
		if g.id != id {
			continue
		}
		place, called := g.userCall()
		what := cmp.Or(called, strings.TrimSpace(g.state))
		if strings.HasPrefix(g.state, "sleep") {
			what = "time.Sleep"
		}
		return fmt.Sprintf(" in %s, at %s", what, cmp.Or(place, "a place outside your code"))
	}
	return ""
}
