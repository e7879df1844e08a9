package workflow

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/shapes"
	"github.com/vertigo/vertigo/proto/storev1"
)

// placeSize is the length of a step's place, and of its id.
const placeSize = 16

var errMisplaced = errors.New("workflow: a Run belongs to the function, branch or undo that was given it, " +
	"and cannot be used in a step, on another goroutine or in another branch")

// Run is a workflow's function, or one of its branches or undos, as it runs. It is no context, so that a call which
// would not be recorded does not compile.
//
// Steps are matched with their records by name, and by count where a name repeats. A name has 1 to 200 bytes, and each
// branch and undo has its own names.
//
// A call that waits may never return, because the run leaves memory. Its deferred calls then run, but can record nothing.
type Run struct {
	// Key identifies the run among those of its workflow.
	Key string

	branch *branch
	scope  string // from which the places of its steps follow
	inUndo bool
	// Its branch's task owns these. They count by name.
	steps, undos map[string]int
}

// usable reports whether the Run came from a host.
func (r *Run) usable() bool { return r != nil && r.branch != nil }

func (r *Run) execution() *execution { return r.branch.pass.execution }

// enter locks the execution, unless it returns an error. It does not return if the pass is over.
func (r *Run) enter() error {
	if !r.usable() {
		return errMisplaced
	}
	b, x := r.branch, r.execution()
	x.mu.Lock()
	isOwn := b.fiber != nil && b.fiber == executor.Current()
	switch {
	case isOwn && b.pass.over:
		x.mu.Unlock()
		core.ExitQuietly()
	case !isOwn || b.run != r:
		x.mu.Unlock()
		return errMisplaced
	}
	return nil
}

// nextPlace counts one more use of a name.
func nextPlace(counts *map[string]int, scope, sort, name string) string {
	if *counts == nil {
		*counts = map[string]int{}
	}
	(*counts)[name]++
	return placeOf(scope, sort, name, strconv.Itoa((*counts)[name]))
}

func placeOf(parts ...string) string { return records.Digest(parts...)[:placeSize] }

func checkStepName(name string) error {
	if name == "" || len(name) > maxStepName {
		return fmt.Errorf("workflow: the name of a step must have 1 to %d bytes, not %d", maxStepName, len(name))
	}
	return nil
}

func newStep(name string, sort storev1.Step_Sort) *storev1.Step {
	return &storev1.Step{Name: []byte(name), Sort: sort}
}

// await waits for the record of a call's end, and returns its value or its error.
func (r *Run) await(c *call) (*storev1.Value, error) {
	err := checkStepName(c.name())
	if err == nil {
		err = r.enter()
	}
	if err != nil {
		return nil, err
	}
	b, x := r.branch, r.execution()
	p := b.pass
	if p.cancelled != nil && !r.inUndo {
		return nil, r.refuseCancelled(c)
	}
	c.branch, c.inUndo = b, r.inUndo
	c.firstPlace = nextPlace(&r.steps, r.scope, "step", c.name())
	c.step.Place = []byte(c.firstPlace)
	kept := p.undoing.placeAgain(c)
	if kept != nil {
		x.mu.Unlock()
		return kept.GetValue(), nil
	}
	p.calls[c.place()] = c
	p.unstarted = append(p.unstarted, c)
	x.yield(b)
	return c.ended.GetValue(), restoreError(c.ended.GetError())
}

// refuseCancelled unlocks the execution. A function that takes no notice would loop for ever, so it is parked in the end.
func (r *Run) refuseCancelled(c *call) error {
	x, p := r.execution(), r.branch.pass
	p.refused++
	if p.refused > maxRecords {
		x.park(c.name(), recordText("the run was cancelled, but its function ignores ErrCancelled and keeps making calls"))
	}
	over := p.over
	x.unlock()
	if over {
		core.ExitQuietly()
	}
	return restoreError(p.cancelled)
}

// valueOf is await for a call whose result is a T.
func valueOf[T any](r *Run, c *call) (none T, _ error) {
	stored, err := r.await(c)
	if err != nil {
		return none, err
	}
	h := r.execution().host
	var v T
	if c.step.GetSort() == storev1.Step_SORT_CALL {
		v, err = decodeReply[T](stored)
	} else {
		v, err = decode[T](h.ctx.Public(), h.rt, "result", stored)
	}
	if c.step.GetSort() == storev1.Step_SORT_WAIT && errors.Is(err, entity.ErrSchema) {
		cancelled := r.awaitCancellation(c)
		if cancelled != nil {
			return none, cancelled
		}
	}
	r.requireAt(c.name(), err)
	return v, nil
}

// require parks the run, and does not return, if err is not nil. The caller is the Run's task.
func (r *Run) require(err error) { r.requireAt("", err) }

func (r *Run) requireAt(step string, err error) {
	if err == nil {
		return
	}
	x := r.execution()
	x.mu.Lock()
	switch {
	case r.branch.pass.over:
	case errors.Is(err, shapes.ErrUnread):
		x.halt()
	default:
		x.endPass(step, recordText("%v", err), errors.Is(err, entity.ErrSchema))
	}
	x.unlock()
	core.ExitQuietly()
}

// Sleep waits for d, through any crash. It fails only if the run is cancelled.
func (r *Run) Sleep(name string, d time.Duration) error {
	_, err := r.await(&call{step: newStep(name, storev1.Step_SORT_SLEEP), wait: d})
	return err
}

// Undo has fn run if the workflow's function returns an error. Undos run newest first, each with a Run of its own that
// cannot be cancelled. One that fails parks the run; when that is tried again, so are the undo's steps
// that failed, with the same ids.
//
// Undo panics if its arguments are bad, or if the Run is not the caller's.
func (r *Run) Undo(name string, fn func(*Run) error) {
	err := checkStepName(name)
	if err == nil && fn == nil {
		err = errors.New("workflow: the function given to Undo is nil")
	}
	if err == nil {
		err = r.enter()
	}
	if err != nil {
		panic(err)
	}
	defer r.execution().mu.Unlock()
	p := r.branch.pass
	p.undos = append(p.undos, undo{name, nextPlace(&r.undos, r.scope, "undo", name), fn})
}

// All runs the branches side by side, waits for them all, and joins their errors. They take turns between their waits,
// in the same order on every replay, so they may share variables. Each must use only the Run that it is given.
// Branches are matched with their records by their position.
func (r *Run) All(name string, branches ...func(*Run) error) error {
	err := checkStepName(name)
	for _, fn := range branches {
		if fn == nil {
			err = errors.New("workflow: a branch given to All is nil")
		}
	}
	if err == nil {
		err = r.enter()
	}
	if err != nil {
		return err
	}
	b, x := r.branch, r.execution()
	if b.pass.cancelled != nil && !r.inUndo {
		return r.refuseCancelled(&call{step: newStep(name, 0)})
	}
	place := nextPlace(&r.steps, r.scope, "step", name)
	results := make([]error, len(branches))
	for i, fn := range branches {
		own := &Run{Key: r.Key, scope: placeOf(place, strconv.Itoa(i)), inUndo: r.inUndo}
		b.pass.addBranch(b, own, func() { results[i] = fn(own) })
	}
	if len(branches) == 0 {
		b.pass.ready.Push(b)
	}
	x.yield(b)
	return errors.Join(results...)
}

// Now returns when the last thing that the run waited for ended, or else when the run started. It is the same on every
// replay.
func (r *Run) Now() time.Time {
	if !r.usable() {
		return time.Time{}
	}
	x := r.execution()
	x.mu.Lock()
	defer x.mu.Unlock()
	return timeOf(r.branch.pass.now)
}

// Version returns what the run's first host gave to the option [Version]. Branch on it to change the steps of a
// workflow that has runs under way.
//
// If a host of a lower Version has taken the run past such a branch, which its code lacked, the run becomes one of that
// version once it is back on code that has the branch.
func (r *Run) Version() int {
	if !r.usable() {
		return 0
	}
	return r.branch.pass.version
}
