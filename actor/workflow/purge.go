package workflow

import (
	"time"

	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// purgeBatch is how many records of a journal one commit removes.
const purgeBatch = 500

func (h *host) onPurge(t *runTurn, _ struct{}) (done bool, err error) {
	if !t.State.GetPurging() {
		err = h.find(t)
	}
	switch {
	case err != nil:
		return false, err
	case t.State.GetState() == running:
		return false, refuse(codeWrongAge, "the run is still running; cancel it first")
	}
	return h.purgeSome(t)
}

// purgeSome removes the run, or as much as one commit may. From its first commit the run counts as gone, and its
// reminder does the rest.
func (h *host) purgeSome(t *runTurn) (done bool, err error) {
	inner := resident.TurnOf(t)
	if !t.State.GetPurging() {
		err = beginPurge(t)
	}
	if err == nil {
		err = t.Sync()
	}
	if err != nil {
		return false, err
	}
	journal := inner.Location().All(storage.Journals)
	journal.Limit = purgeBatch
	keys, err := h.store.Keys(t, journal)
	if err != nil {
		return false, err
	}
	for _, key := range keys {
		inner.Write(storage.Delete(key))
	}
	if len(keys) < purgeBatch {
		t.Delete()
		return true, nil
	}
	// A parked run's reminder is off the schedule, and only a new time puts it back.
	return false, h.def.wake.Remind(t, reminder, time.Now().Add(time.Millisecond), struct{}{})
}

func beginPurge(t *runTurn) (err error) {
	run := t.State
	if run.GetState() == parked {
		err = answerParent(t, run.GetParent(), &storev1.Mail{Error: recordError(&recordedError{"the child run was purged before it ended", []error{ErrNotFound}})})
	}
	unlist(t)
	t.State = &storev1.Run{State: run.GetState(), Purging: true}
	resident.TurnOf(t).Notify(records.Encode(reportOf(t.State)))
	return err
}
