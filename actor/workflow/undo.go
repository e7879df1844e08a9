package workflow

import (
	"strconv"

	"github.com/vertigo/vertigo/proto/storev1"
)

type undo struct {
	name, scope string
	fn          func(*Run) error
}

// undoing is an undo as a pass runs it. The execution's mutex guards it.
//
// A replay of one that has failed would only fail in the same way. So the pass then runs it once more, as a retry: the
// steps that have succeeded keep their results, and the others have new places. Nothing is ever taken out of the journal.
type undoing struct {
	retry     uint32
	succeeded map[string]*storev1.Entry // by first place
	// Whether a step of this retry has failed in an earlier execution, and whether one has ended in this.
	failedBefore, endedNow bool
}

// The caller of each method below holds the execution's mutex.

// runUndo runs the newest, and unlocks the mutex meanwhile.
func (p *pass) runUndo(b *branch) {
	x := p.execution
	older := len(p.undos) - 1
	newest := p.undos[older]
	u := &undoing{succeeded: map[string]*storev1.Entry{}}
	for p.undoing = u; ; u.retry++ {
		p.undos = p.undos[:older] // it may have added some
		u.failedBefore, u.endedNow = false, false
		r := &Run{Key: x.at.Key, branch: b, scope: newest.scope, inUndo: true}
		b.run = r
		x.unlock()
		cause := recordError(newest.fn(r))
		_ = r.enter() // the Run is this task's
		if cause == nil {
			p.undoing = nil
			return
		}
		if u.endedNow || !u.failedBefore {
			x.park("", recordText("the undo %q failed: %s", newest.name, cause.GetText()))
			return
		}
	}
}

// placeAgain gives a call of a retry its place, or returns the entry with which it has succeeded already. u may be nil.
func (u *undoing) placeAgain(c *call) *storev1.Entry {
	if u == nil || u.retry == 0 {
		return nil
	}
	kept := u.succeeded[c.firstPlace]
	if kept != nil && isSameStep(kept.GetStep(), c.step) {
		return kept
	}
	c.step.Retry = u.retry
	c.step.Place = []byte(placeOf(c.firstPlace, "retry", strconv.Itoa(int(u.retry))))
	return nil
}

// note is told of each call's end, and whether that was stored before this execution. u may be nil.
func (u *undoing) note(c *call, wasStored bool) {
	if u == nil {
		return
	}
	u.endedNow = u.endedNow || !wasStored
	if c.ended.GetError() == nil {
		u.succeeded[c.firstPlace] = c.ended
	} else {
		u.failedBefore = u.failedBefore || wasStored
	}
}

// isNeedless reports whether a recorded step is of a retry that this code does without, since its undo now succeeds sooner.
func (p *pass) isNeedless(recorded *storev1.Step) bool {
	return recorded.GetRetry() > 0 && (p.undoing == nil || p.undoing.retry < recorded.GetRetry())
}
