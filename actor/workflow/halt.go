package workflow

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vertigo/vertigo/proto/storev1"
)

// How an execution ends: with its run, or parked, or because its host or its key is leaving.

// haltGrace is how long a halt waits for tries, whose contexts it has ended. One that succeeds meanwhile is recorded.
const haltGrace = 2 * time.Second

// Leave implements resident.Resident.
func (x *execution) Leave() {
	x.mu.Lock()
	defer x.unlock()
	x.halt()
}

// Evicted implements resident.Resident.
func (x *execution) Evicted() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.close()
}

// The caller of each method below holds the mutex, unless that says otherwise.

// parkChanged parks a run whose pass does not fit its journal. If that journal was fine for the same code a moment ago,
// which only the test kit tries, it is reported too.
func (x *execution) parkChanged(at *storev1.Step, err error) {
	x.endPass(string(at.GetName()), recordText("%v", err), true)
	if x.checking {
		report := x.host.def.describe(x.at.Key, fmt.Errorf("a replay differs from the first run: %w", err))
		x.host.ctx.Enqueue(func() { x.host.ctx.Report(report) })
	}
}

// unfinishedSteps returns those that are under way or failing, and so may have taken effect with no entry to show for it.
func (x *execution) unfinishedSteps() (steps []*storev1.Step) {
	for _, w := range x.sortedWorks() {
		steps = append(steps, w.call.step)
	}
	for _, place := range slices.Sorted(maps.Keys(x.failing)) {
		step := x.failing[place].GetStep()
		if !x.pass.isNeedless(step) {
			steps = append(steps, step)
		}
	}
	return steps
}

// finish ends a run whose function and undos have returned.
func (x *execution) finish(end *ending) {
	unvisited := x.unfinishedSteps()
	for _, e := range slices.Backward(x.journal[x.pass.applied:]) {
		if e.GetStep() != nil && !x.pass.isNeedless(e.GetStep()) {
			unvisited = []*storev1.Step{e.GetStep()}
		}
	}
	if len(unvisited) > 0 {
		x.parkChanged(unvisited[0], fmt.Errorf("%w: the run has recorded %s next, but the code has returned", errChanged, describeStep(unvisited[0])))
		return
	}
	x.settleVersion()
	x.halt()
	x.ending = end
}

// park does nothing to a run that is halting already. step is the name of that at fault, or empty.
func (x *execution) park(step string, cause *storev1.Error) { x.endPass(step, cause, false) }

// endPass parks the run, unless it can be replayed as a lower version. isMisfit says that the pass does not fit the journal.
func (x *execution) endPass(step string, cause *storev1.Error, isMisfit bool) {
	if x.phase >= halting {
		return
	}
	if step != "" {
		cause = recordText("at step %q: %s", step, cause.GetText())
	}
	parking := x.fallBack(&ending{state: parked, step: step, cause: cause}, isMisfit)
	if parking != nil {
		x.halt()
		x.ending = parking
	}
}

// halt ends the pass, and starts no more work.
func (x *execution) halt() {
	if x.phase >= halting {
		return
	}
	x.phase = halting
	x.stop()
	if x.trying > 0 {
		x.setTimer(haltGrace)
	}
}

// close follows the end of the stay, or precedes it.
func (x *execution) close() {
	x.phase = closed
	x.setActive(false)
	x.stop()
	x.host.ctx.Timers().Clear(&x.suspicion)
}

func (x *execution) stop() {
	x.pass.end()
	x.host.ctx.Timers().Clear(&x.timer)
	for _, w := range x.sortedWorks() {
		w.stop()
	}
}

func (x *execution) setTimer(d time.Duration) {
	timers := x.host.ctx.Timers()
	timers.Clear(&x.timer)
	x.timerAt = x.host.rt.Now().Add(d)
	timers.Set(&x.timer, x.timerAt, x)
}

// OnTimer ends the execution's linger or its grace. It takes the mutex.
func (x *execution) OnTimer(closed error) {
	x.mu.Lock()
	defer x.unlock()
	if closed != nil || x.host.rt.Now() < x.timerAt {
		return
	}
	x.graceOver = x.phase == halting
	x.wantsAway = x.isIdle()
}

// suspicionTimer is an execution as the handler of its timer for suspectFor.
type suspicionTimer execution

func (t *suspicionTimer) OnTimer(closed error) {
	x := (*execution)(t)
	x.mu.Lock()
	defer x.unlock()
	x.wantsTurn = closed == nil && x.stay.IsSuspect()
}
