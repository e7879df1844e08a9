package workflow

import (
	"bytes"
	std "context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// These are the turns that others ask of a run. Those of its own execution are in record.go.
//
// A run has at most one reminder. It is due while the run is in memory or parked, and held; for a run that has been
// put away it is at the end of its first sleep, wait or pause; and for one that has ended it is at its purge.
const reminder = "wake"

var (
	errNoRun    = refuse(codeNotFound, ErrNotFound.Error())
	errRunEnded = refuse(codeNotFound, "the run has already ended")
	errReused   = refuse(codeReused, "the key already has a run, with another input or another parent")
)

// later refuses a call for now. One that is stored is tried again, and not parked.
func later(t *runTurn, code int, message string) error {
	if resident.TurnOf(t).IsStored() {
		return errors.New(message)
	}
	return refuse(code, message)
}

// find fails unless the key has a run.
func (h *host) find(t *runTurn) error {
	if exists(t.State) {
		return nil
	}
	err := t.Sync()
	if err == nil {
		err = h.store.CatchUp(t)
	}
	if err != nil {
		return err
	}
	coming, err := findStart(t, h.store, resident.TurnOf(t).Location())
	switch {
	case err != nil:
		return err
	case coming != nil:
		return later(t, codeBusy, "the run is stored, but has not begun yet")
	}
	return errNoRun
}

func checkOpen(run *storev1.Run) error {
	switch {
	case !exists(run):
		return errNoRun
	case hasEnded(run.GetState()):
		return errRunEnded
	}
	return nil
}

func (h *host) onStart(t *runTurn, start *storev1.RunStart) (_ struct{}, err error) {
	run, parent := t.State, start.GetParent()
	inner := resident.TurnOf(t)
	if !exists(run) && !inner.IsStored() && inner.MayHaveMail() { // a start that was stored earlier goes first
		err = h.find(t)
		if codeOf(err) != codeNotFound {
			return struct{}{}, err
		}
	}
	isSame := bytes.Equal(run.GetIdentity(), start.GetIdentity())
	switch {
	case run.GetPurging():
		err = later(t, codeBusy, "an earlier run with this key is still being purged")
	case !exists(run):
		run.Started, run.Version = time.Now().UnixNano(), int64(h.version)
		run.Input, run.Identity, run.Parent = start.GetInput(), start.GetIdentity(), parent
		moveTo(t, running, nil)
		h.noteStart(t)
		err = h.resume(t, false)
	case parent == nil && !isSame:
		err = errReused
	case parent == nil:
	case !isSame || !isSameStarter(run.GetParent().GetToken(), parent.GetToken()):
		err = answerParent(t, parent, &storev1.Mail{Error: recordError(explain(errReused))})
	case hasEnded(run.GetState()): // its parent's step is being tried again
		err = answerParent(t, parent, &storev1.Mail{Value: run.GetResult(), Error: run.GetError()})
	}
	return struct{}{}, err
}

// isSameStarter compares the ids in two tokens. The retry of an undo has another place.
func isSameStarter(a, b []byte) bool {
	return len(a) > placeSize && len(b) > placeSize && bytes.Equal(a[placeSize:], b[placeSize:])
}

// answerParent does nothing for a run that has none.
func answerParent(t *runTurn, parent *storev1.ReplyTo, answer *storev1.Mail) error {
	if parent == nil {
		return nil
	}
	answer.Token = parent.GetToken()
	return answerMethod(parent.GetKind()).Send(t, string(parent.GetKey()), answer)
}

// moveTo changes the run's state, and its entry in the lists. summary is nil if there is nothing to say.
func moveTo(t *runTurn, state storev1.RunState, summary *storev1.RunSummary) {
	inner, run := resident.TurnOf(t), t.State
	unlist(t)
	run.State, run.Error = state, summary.GetError()
	inner.Write(storage.Put(inner.Location().Listed(state, run.GetStarted()), records.Encode(summary)))
}

func unlist(t *runTurn) {
	inner, run := resident.TurnOf(t), t.State
	if exists(run) {
		inner.Write(storage.Delete(inner.Location().Listed(run.GetState(), run.GetStarted())))
	}
	unlistFailing(t)
}

func unlistFailing(t *runTurn) {
	inner, run := resident.TurnOf(t), t.State
	if run.GetFailing() {
		run.Failing = false
		inner.Write(storage.Delete(inner.Location().Listed(failing, run.GetStarted())))
	}
}

// resume has a run that is not in memory go on: now if the host has room, and else by its reminder. With hurry its
// failing steps do not wait out their pauses.
func (h *host) resume(t *runTurn, hurry bool) error {
	inner, run := resident.TurnOf(t), t.State
	if run.GetState() == parked {
		run.ParkedBy, run.ParkedVersion, run.Fatal = nil, 0, false
		moveTo(t, running, nil)
	}
	x := newExecution(h, inner.Location(), run, hurry)
	run.Active = true
	run.Resumed++ // so that the turn commits, and a store that cannot is found out before any step is run again
	err := h.def.wake.Remind(t, reminder, time.Now().Truncate(time.Microsecond), struct{}{})
	x.stay = inner.Admit(x)
	inner.Then(x.begin)
	return err
}

func executionOf(t *runTurn) *execution {
	x, _ := resident.TurnOf(t).Resident().(*execution)
	return x
}

func (h *host) onSignal(t *runTurn, signal *storev1.Mail) (_ struct{}, err error) {
	run, size := t.State, uint64(len(signal.GetValue().GetData()))
	err = h.find(t)
	switch {
	case err != nil:
	case hasEnded(run.GetState()):
		err = errRunEnded
	case run.GetSignals() >= maxSignals || run.GetSignalBytes()+size > maxBytes:
		err = later(t, codeFull, fmt.Sprintf("the run has too many unread signals: the limit is %d, or %d MiB", maxSignals, maxBytes>>20))
	default:
		run.Signals++
		run.SignalBytes += size
		err = h.post(t, signal)
	}
	return struct{}{}, err
}

func (h *host) onCancel(t *runTurn, cancel *storev1.Mail) (_ struct{}, err error) {
	run := t.State
	if cancel.GetToken() == nil {
		err = h.find(t)
	} else if !bytes.Equal(cancel.GetToken(), run.GetParent().GetToken()) { // the key is another starter's
		return struct{}{}, nil
	}
	if err == nil && checkOpen(run) == nil && !run.GetCancelled() {
		run.Cancelled = true
		err = h.post(t, cancel)
	}
	return struct{}{}, err
}

// onAnswer drops one whose run has been purged.
func (h *host) onAnswer(t *runTurn, answer *storev1.Mail) (_ struct{}, err error) {
	if checkOpen(t.State) == nil {
		err = h.post(t, answer)
	}
	return struct{}{}, err
}

// post stores mail for a run that has not ended, and sees that it is read unless the run is parked.
func (h *host) post(t *runTurn, body *storev1.Mail) error {
	inner, run := resident.TurnOf(t), t.State
	body.Format, body.At = records.WorkflowFormat, inner.SentAt()
	run.Mail++
	m := &mail{Mail: body, number: run.GetMail()}
	inner.Write(storage.Put(inner.Location().Mail(m.number), records.Encode(body)))
	x := executionOf(t)
	switch {
	case x != nil:
		inner.Then(func() { x.receive(m) })
	case run.GetState() == running:
		return h.resume(t, false)
	}
	return nil
}

func (h *host) onAwait(t *runTurn, _ struct{}) (*storev1.RunReport, error) {
	err := h.find(t)
	if !hasEnded(t.State.GetState()) {
		resident.TurnOf(t).Watch()
	}
	return reportOf(t.State), err
}

func (h *host) onReport(t *runTurn, _ struct{}) (*storev1.RunReport, error) {
	report := new(storev1.RunReport)
	x := executionOf(t)
	if x != nil {
		report.Running = x.tries()
	}
	return report, nil
}

func (h *host) onRetry(t *runTurn, _ struct{}) (_ struct{}, err error) {
	run, x := t.State, executionOf(t)
	err = h.find(t)
	switch {
	case err != nil:
	case hasEnded(run.GetState()):
		err = refuse(codeWrongAge, "the run has ended, and cannot be tried again")
	case x != nil:
		resident.TurnOf(t).Then(x.retryNow)
	case run.GetState() == parked || run.GetFailing():
		err = h.resume(t, true)
	}
	return struct{}{}, err
}

func (h *host) onWake(t *runTurn, _ struct{}) (_ struct{}, err error) {
	inner, run := resident.TurnOf(t), t.State
	isParked := run.GetState() == parked
	// One that keeps ending the process gets one more chance from a new host, and no more: each restart would be one.
	isBarred := run.GetFatal() && run.GetFatalParkings() > 1 && run.GetParkedVersion() == int64(h.version)
	switch {
	case run.GetPurging() || hasEnded(run.GetState()):
		_, err = h.purgeSome(t)
	case !exists(run):
	case isParked && (bytes.Equal(run.GetParkedBy(), h.life) || isBarred):
		err = h.holdReminder(t)
	case inner.IsFatal() && run.GetActive():
		run.Fatal = true
		run.FatalParkings++
		err = h.park(t, "", 0, recordText("the process has died repeatedly while this run was in a step or in its function: "+
			"either the run crashes it, or it was killed from outside"))
	default:
		err = h.resume(t, isParked)
	}
	return struct{}{}, err
}

// park is given the name of the step at fault, if there is one, and how many tries that has had.
func (h *host) park(t *runTurn, step string, attempts uint32, cause *storev1.Error) error {
	run := t.State
	run.Active, run.ParkedBy, run.ParkedVersion = false, h.life, int64(h.version)
	moveTo(t, parked, &storev1.RunSummary{Error: cause, Step: []byte(step), Attempts: attempts})
	h.noteParking(t)
	t.AfterCommit(func(std.Context) {
		h.ctx.Logger().Error("a run is parked", "workflow", h.def.name, "key", t.Key, "error", string(cause.GetText()))
	})
	return h.holdReminder(t)
}

// holdReminder leaves a parked run to whichever host has it next.
func (h *host) holdReminder(t *runTurn) error {
	defer resident.TurnOf(t).Hold()
	return h.def.wake.Remind(t, reminder, time.Now().Truncate(time.Microsecond), struct{}{})
}
