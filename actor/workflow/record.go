package workflow

import (
	std "context"
	"errors"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

// These are the turns that an execution asks for. It has one at a time, from its asking until its commit.

// A turn takes up to so many items, and none once it has so many bytes.
const (
	turnItems = 128
	turnBytes = 4 << 20
)

// outbox is what an execution wants of its next turn. Its mutex guards this.
type outbox struct {
	items     []item
	ending    *ending // follows the items, once the tries have returned
	wantsAway bool    // if it is still idle by then
	wantsTurn bool    // even with nothing to write
	inTurn    bool
	graceOver bool
	timerAt   timer.Instant
}

// item is an entry to write; or a work whose message or cancellation is to be sent, or whose time is up; or a lower
// version for the run.
type item struct {
	entry                *storev1.Entry
	result               encoded
	mail                 *mail // whose place the entry takes
	wasFailing           bool
	send, cancel, timeUp *work
	version              *int64
	measure              *tryMeasure // of the try that the entry records, or nil
}

// ending is a state that a run is to be left in: parked, or one in which it has ended.
type ending struct {
	state  storev1.RunState
	result encoded
	cause  *storev1.Error
	step   string
}

// push is called under the mutex.
func (x *execution) push(it item) {
	x.items = append(x.items, it)
	x.count(it)
}

// count counts an item against the journal's limits. A send is counted once it has an entry.
func (x *execution) count(it item) {
	if it.entry != nil && it.entry.GetEvent() != storev1.Entry_EVENT_FAILING {
		x.records++
		x.bytes += len(it.entry.GetValue().GetData()) + len(it.entry.GetError().GetText())
	}
}

// isDrained is called under the mutex. It reports whether a halt has nothing more to wait for.
func (x *execution) isDrained() bool {
	return x.phase == halting && len(x.items) == 0 && (x.trying == 0 || x.graceOver)
}

// unlock unlocks the mutex, and then asks for a turn, or ends the stay, if that is due.
func (x *execution) unlock() {
	isFree := !x.inTurn && x.phase != closed
	asks := isFree && (len(x.items) > 0 || x.wantsAway || x.wantsTurn || x.isDrained() && x.ending != nil)
	ends := isFree && !asks && x.isDrained()
	x.inTurn = x.inTurn || asks
	if ends {
		x.close()
	}
	x.mu.Unlock()
	switch {
	case asks:
		x.stay.AskForTurn()
	case ends:
		x.stay.End()
	}
}

func (h *host) onWork(t *runTurn, _ struct{}) (_ struct{}, err error) {
	x := executionOf(t)
	if x == nil {
		return struct{}{}, errors.New("the run is not in memory")
	}
	t.Context = x.inTrace(t.Context)
	items, end, goesAway := x.takeItems(t.State.GetMail())
	switch {
	case end != nil:
		err = x.recordEnding(t, end)
	case goesAway:
		err = x.putAway(t)
	default:
		err = x.record(t, items)
	}
	return struct{}{}, err
}

// takeItems returns what the turn is to do. If that is to leave, the execution is closed. mail is how much the run has had.
func (x *execution) takeItems(mail uint32) (_ []item, _ *ending, goesAway bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	goesAway = x.wantsAway && x.isIdle() && x.seen == mail // or more is about to be received
	x.wantsAway, x.wantsTurn = false, false
	if goesAway || x.isDrained() && x.ending != nil {
		x.close()
		return nil, x.ending, goesAway
	}
	n, size := 0, 0
	for ; n < len(x.items) && n < turnItems && size < turnBytes; n++ {
		size += len(x.items[n].entry.GetValue().GetData())
	}
	items := x.items[:n:n]
	x.items = x.items[n:]
	if len(x.items) == 0 {
		x.items = nil
	}
	return items, nil, false
}

// record commits the items. Only one turn of an execution is under way, so it owns the numbering.
func (x *execution) record(t *runTurn, items []item) error {
	inner := resident.TurnOf(t)
	var entries []entry
	for _, it := range items {
		x.host.noteTry(t, it)
		var err error
		switch {
		case it.cancel != nil:
			err = it.cancel.call.sendCancel(t, x.replyTo(it.cancel))
		case it.timeUp != nil:
			err = x.checkTimeout(t, it.timeUp)
		case it.send != nil:
			it = x.send(t, it.send)
		case it.version != nil:
			x.host.lowerVersion(t, *it.version)
		}
		if err != nil {
			return err
		}
		switch {
		case it.entry == nil:
		case it.entry.GetEvent() == storev1.Entry_EVENT_FAILING:
			x.writeFailure(t, it.entry)
		default:
			x.last++
			entries = append(entries, entry{it.entry, x.last})
			x.writeEntry(t, it)
		}
	}
	inner.Then(func() {
		x.mu.Lock()
		defer x.unlock()
		x.inTurn = false
		x.committed(entries)
		x.advance()
	})
	return nil
}

// send sends a work's message, and returns the item that records that. It has no entry if it is to be tried again.
func (x *execution) send(t *runTurn, w *work) (recorded item) {
	err := w.call.send(t, x.stepID(w.call), x.replyTo(w))
	cause := recordError(err)
	x.mu.Lock()
	defer x.mu.Unlock()
	w.queued = false
	switch {
	case errors.Is(err, eventbus.ErrType) || errors.Is(err, eventbus.ErrTooLarge) || errors.Is(err, entity.ErrInvalid):
		w.decide(encoded{}, cause)
	case err != nil && x.phase == live:
		cause.Timeout = false
		w.fail(cause)
	case err != nil:
	case w.call.step.GetSort() == storev1.Step_SORT_SEND:
		w.attempts++
		recorded = w.end(encoded{}, nil)
	default:
		w.attempts++
		w.sent = true
		_, recorded.wasFailing = x.failing[w.call.place()]
		delete(x.failing, w.call.place())
		recorded.entry = w.newEntry(storev1.Entry_EVENT_BEGUN)
		w.cancelChild()
	}
	x.count(recorded)
	return recorded
}

func (x *execution) writeEntry(t *runTurn, it item) {
	inner, run := resident.TurnOf(t), t.State
	x.host.noteVersion(run)
	it.entry.Format = records.WorkflowFormat
	inner.Write(storage.Put(x.at.Entry(x.last), records.Encode(it.entry)))
	storeShape(t, it.result)
	if it.mail != nil {
		inner.Write(storage.Delete(x.at.Mail(it.mail.number)))
	}
	if it.mail != nil && it.mail.GetSignal() != "" {
		run.Signals--
		run.SignalBytes -= uint64(len(it.mail.GetValue().GetData()))
	}
	if it.wasFailing {
		inner.Write(storage.Delete(x.at.Failing(string(it.entry.GetStep().GetPlace()))))
	}
	if it.wasFailing || run.GetFailing() {
		x.listFailing(t, x.anyFailing())
	}
}

// anyFailing takes the mutex, and returns the failure of the oldest work that has one, or nil.
func (x *execution) anyFailing() (oldest *storev1.Entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	order := 0
	for place, e := range x.failing {
		w := x.works[place]
		if w != nil && (oldest == nil || w.order < order) {
			oldest, order = e, w.order
		}
	}
	return oldest
}

func (x *execution) writeFailure(t *runTurn, e *storev1.Entry) {
	x.host.noteVersion(t.State)
	e.Format = records.WorkflowFormat
	resident.TurnOf(t).Write(storage.Put(x.at.Failing(string(e.GetStep().GetPlace())), records.Encode(e)))
	x.listFailing(t, e)
	if e.GetAttempts() == 1 && e.GetUntil() != 0 {
		t.AfterCommit(func(std.Context) {
			x.host.ctx.Logger().Warn("a step failed, and will be tried again", "workflow", x.host.def.name, "key", x.at.Key,
				"step", string(e.GetStep().GetName()), "error", string(e.GetError().GetText()))
		})
	}
}

// listFailing lists the run with that failure, or with nil no longer.
func (x *execution) listFailing(t *runTurn, e *storev1.Entry) {
	if e == nil {
		unlistFailing(t)
		return
	}
	t.State.Failing = true
	summary := &storev1.RunSummary{Error: e.GetError(), Step: e.GetStep().GetName(), Attempts: e.GetAttempts()}
	resident.TurnOf(t).Write(storage.Put(x.at.Listed(failing, x.started), records.Encode(summary)))
}

// storeShape has the turn store a value's, unless that is known to be stored.
func storeShape(t *runTurn, of encoded) {
	if !of.shape.IsStored() {
		inner := resident.TurnOf(t)
		inner.Write(of.shape.Write())
		inner.Then(of.shape.NoteStored)
	}
}

// putAway leaves the run to its mail, and to its reminder if any of its works has a time. The execution is closed, so
// nothing changes those any more.
func (x *execution) putAway(t *runTurn) error {
	t.State.Active = false
	resident.TurnOf(t).Dismiss()
	until := x.firstUntil()
	if until == 0 {
		t.Forget(reminder)
		return nil
	}
	return x.host.def.wake.Remind(t, reminder, time.Unix(0, until), struct{}{})
}

func (x *execution) recordEnding(t *runTurn, end *ending) error {
	inner, run := resident.TurnOf(t), t.State
	inner.Dismiss()
	if end.state == parked {
		return x.host.park(t, end.step, x.attemptsAt(end.step), end.cause)
	}
	now := time.Now()
	run.Active, run.Input, run.Result, run.Ended = false, nil, end.result.value, max(now.UnixNano(), x.started)
	moveTo(t, end.state, &storev1.RunSummary{Ended: run.GetEnded(), Error: end.cause})
	x.host.noteEnd(t)
	storeShape(t, end.result)
	inner.Notify(records.Encode(reportOf(run)))
	err := answerParent(t, run.GetParent(), &storev1.Mail{Value: run.GetResult(), Error: run.GetError()})
	if err != nil {
		return err
	}
	return x.host.def.wake.Remind(t, reminder, now.Add(x.host.keep), struct{}{})
}
