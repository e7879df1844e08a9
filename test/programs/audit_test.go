package programs

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// audit checks what must hold whatever the races were. Nothing runs any more, so it reads the world without its lock.
func (d *driver) audit() {
	ctx := d.kit.Context()
	entered := map[int]int{}
	for _, key := range []string{"a", "b"} {
		maps.Copy(entered, testutil.Must(readLedger.Request(ctx, key, struct{}{})))
	}
	for tag, e := range d.endings {
		if !d.isAllowed(e) {
			d.t.Errorf("the %s %d gave %v after %v and %d tries", e.Sort, tag, e.outcome, e.took, d.tries[tag])
		}
		if (e.Sort == call || e.Sort == send) && e.err == nil {
			entered[tag]--
		}
	}
	for tag, excess := range entered {
		if excess != 0 {
			d.t.Errorf("the ledger is out by %d turns for op %d", excess, tag)
		}
	}
	for key := range d.traces {
		d.auditRun(key)
	}
}

func (d *driver) auditRun(key string) {
	ctx, returned := d.kit.Context(), d.returns[key]
	want := workflow.Succeeded
	switch {
	case returned.isCancelled():
		want = workflow.Cancelled
	case returned.err != nil:
		want = workflow.Failed
	}
	state := testutil.Must(interpreted.Status(ctx, key)).State
	if state != want {
		d.t.Fatalf("%s is %v, and its function returned %v", key, state, returned)
	}
	out, err := interpreted.Await(ctx, key)
	testutil.Equal(d.t, outcome{out, err}.String(), returned.String())
	for tag := range d.undos[key] {
		if d.hasUndone[tag] != (err != nil) {
			d.t.Errorf("%s is %v, and its undo %d is done: %t", key, state, tag, d.hasUndone[tag])
		}
	}
}

// isAllowed reports whether an op may end so.
func (d *driver) isAllowed(e ending) bool {
	returned, hasRun := d.returns[childKey(e.op)]
	tries := d.tries[e.Tag]
	switch {
	case hasRun:
		return e.String() == returned.String()
	case e.isCancelled():
		return d.program.cancels != never
	}
	switch e.Sort {
	case step, send:
		return e.err == nil && tries > e.Failures
	case call:
		return e.err == nil && e.out == "1"
	case refusal, overdraft:
		return e.String() == outcome{err: refused(e.op)}.String()
	case hopeless:
		return e.String() == outcome{err: errDown}.String() && (tries == e.Tries || d.hasFaults && tries > e.Tries)
	case sleep:
		return e.err == nil && e.took >= e.Takes
	case wait:
		return e.err == nil && e.out == strconv.Itoa(e.Tag)
	case timeout:
		return errors.Is(e.err, eventbus.ErrTimeout) && e.took >= e.Takes
	}
	return e.Sort == all || e.Sort == undo
}

// compare checks a world against that of the same program without faults.
func (w *world) compare(calm *world, hasRace bool) {
	for tag, id := range w.ids {
		if calm.ids[tag] != "" && calm.ids[tag] != id {
			w.t.Errorf("step %d has the id %s, and without faults %s", tag, id, calm.ids[tag])
		}
	}
	if hasRace {
		return
	}
	testutil.Equal(w.t, w.returns[rootKey].String(), calm.returns[rootKey].String())
	testutil.Are(w.t, slices.Sorted(maps.Keys(w.endings)), slices.Sorted(maps.Keys(calm.endings))...)
	for tag, e := range w.endings {
		want := calm.endings[tag].outcome
		if e.String() != want.String() {
			w.t.Errorf("the %s %d gave %v, and without faults %v", e.Sort, tag, e.outcome, want)
		}
	}
}
