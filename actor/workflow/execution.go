package workflow

import (
	std "context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

// execution is a run while it is in memory: the resident of its entity. Everything goes round one loop:
//
//	the pass makes calls → each becomes work → its end goes in the outbox → a turn commits that as an entry
//	→ the entry is applied to the pass
//
// A replay is the same loop with the entries already there. Work starts only once the journal has been used up, so the
// first run and a replay cannot differ.
//
// mu guards all that changes, in the pass and the works too. Whoever changes something calls advance, and then unlock,
// which asks for a turn if one is needed. Users' code never runs under mu, and mu is never taken under another lock.
// Whatever ends an execution before its run has, the entity's reminder begins another from what was committed.
type execution struct {
	host     *host
	at       records.Location
	stay     resident.Stay
	input    *storev1.Value
	identity string
	started  int64
	version  int
	isNew    bool // nothing of it is stored
	// interrupted says that a step may have begun in the last execution, and left no record.
	interrupted bool
	trace       std.Context //nolint:containedctx // it only has the trace of the start, and is nil without one

	mu       sync.Mutex
	phase    phase
	isActive bool // it is counted as in memory
	hurry    bool // failing steps do not wait out their pauses
	pass     *pass
	journal  []entry // committed; but for the test kit, only those that have not been applied
	ended    int     // how many of its steps have their end in the journal
	records  int     // in the journal, with those on their way there
	bytes    int
	last     uint32                    // the number of the last of those
	loaded   uint32                    // and of the last that was stored as it began
	failing  map[string]*storev1.Entry // by place
	works    map[string]*work          // by place
	orders   int                       // how many works there have been
	checking bool                      // the pass is a replay that the test kit has asked for
	busy     int                       // works that are in a try, or wait for room for one
	trying   int                       // of those, the first sort
	mailbox
	outbox
	timer, suspicion timer.Entry // the first is for its linger or its grace
}

// entry is one of the journal's.
type entry struct {
	*storev1.Entry
	number uint32
}

func countEnded(entries []entry) (n int) {
	for _, e := range entries {
		if e.GetEvent() == storev1.Entry_EVENT_ENDED {
			n++
		}
	}
	return n
}

type phase uint8

const (
	loading phase = iota
	live
	halting // its pass is over, and it waits for its tries and its outbox
	closed
)

const (
	// haltGrace is how long a halt waits for tries, whose contexts it has ended. One that succeeds meanwhile is recorded.
	haltGrace = 2 * time.Second
	// suspectFor is how long a run must last, with no commit, before the last crashes no longer count against it.
	suspectFor = 20 * time.Second
	// checkedSteps is how many steps of a run are each followed by a replay in the test kit. Then that is at doublings.
	checkedSteps = 100
)

func newExecution(h *host, at records.Location, run *storev1.Run, hurry bool) *execution {
	x := &execution{
		host: h, at: at, input: run.GetInput(), identity: string(run.GetIdentity()), started: run.GetStarted(),
		version: int(run.GetVersion()), isNew: run.GetResumed() == 0, interrupted: run.GetActive(), hurry: hurry,
		works: map[string]*work{}, trace: traceOf(run),
	}
	x.seen = run.GetMail()
	return x
}

// stepID does not depend on the store, so it is the same after a restore.
func (x *execution) stepID(c *call) string {
	return placeOf(x.host.def.name, x.at.Key, x.identity, c.firstPlace)
}

// begin follows the commit that has admitted it, and takes the mutex.
func (x *execution) begin() {
	h := x.host
	x.mu.Lock()
	defer x.unlock()
	if !x.stay.Lasts() || x.phase != loading {
		return
	}
	x.setActive(true)
	if x.stay.IsSuspect() {
		h.ctx.Timers().Set(&x.suspicion, h.rt.Now().Add(suspectFor), (*suspicionTimer)(x))
	}
	if x.isNew {
		x.goLive()
		return
	}
	load := func() {
		defer h.replays.Give(1)
		x.load()
	}
	if h.replays.Take(1, func() { h.rt.Go(role, load) }) == nil {
		h.rt.Go(role, load)
	}
}

// load reads what is stored of the run. It holds no lock while it does.
func (x *execution) load() {
	var journal []entry
	var mails []*mail
	failures, size := map[string]*storev1.Entry{}, 0
	err := scan(x.host.ctx.Public(), x.host.store, x.at.All(storage.Journals), func(found storage.Entry) error {
		sort, number := records.ParseJournalItem(found.Key.Item)
		if sort == records.MailItem {
			m, err := records.DecodeMail(found.Value)
			mails = append(mails, &mail{Mail: m, number: number})
			return err
		}
		e, err := records.DecodeEntry(found.Value)
		if sort == records.FailingItem {
			failures[string(e.GetStep().GetPlace())] = e
		} else {
			journal = append(journal, entry{e, number})
			size += len(found.Value)
		}
		return err
	})
	x.host.noteReplay(len(journal)+len(failures), err)
	x.mu.Lock()
	defer x.unlock()
	switch {
	case x.phase != loading:
		return
	case errors.Is(err, records.ErrSchema) || errors.Is(err, storage.ErrDamaged):
		x.park("", recordText("the journal cannot be read: %v", err))
	case err != nil:
		x.halt()
	default:
		x.journal, x.failing, x.records, x.bytes = journal, failures, len(journal), size
		if len(journal) > 0 {
			x.last = journal[len(journal)-1].number
		}
		x.ended, x.loaded = countEnded(journal), x.last
		x.addLoaded(mails)
		x.goLive()
	}
	x.advance()
}

// Leave implements resident.Resident.
func (x *execution) Leave() {
	x.mu.Lock()
	defer x.unlock()
	x.halt()
	x.advance()
}

// Evicted implements resident.Resident.
func (x *execution) Evicted() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.close()
}

// retryNow takes the mutex.
func (x *execution) retryNow() {
	x.mu.Lock()
	defer x.unlock()
	x.hurry = x.phase == loading || x.pass != nil && len(x.journal) > x.pass.applied
	for _, w := range x.sortedWorks() {
		if x.phase == live && w.isPaused() {
			w.attempt()
		}
	}
	x.advance()
}

// tries takes the mutex, and describes some of the steps that are in one or wait for room.
func (x *execution) tries() []*storev1.Entry {
	const most = 1000
	x.mu.Lock()
	defer x.mu.Unlock()
	var found []*storev1.Entry
	for _, w := range x.sortedWorks() {
		if len(found) == most {
			break
		}
		e := &storev1.Entry{Step: w.call.step, Started: w.started, Attempts: w.attempts}
		if w.try != nil {
			e.Attempts++
		}
		found = append(found, e)
	}
	return found
}

// The caller of each method below holds the mutex.

func (x *execution) goLive() {
	x.phase = live
	x.beginPass()
	x.advance()
}

// sortedWorks returns them in the order in which they started, since a map's differs from one run to the next.
func (x *execution) sortedWorks() []*work {
	return slices.SortedFunc(maps.Values(x.works), func(a, b *work) int { return a.order - b.order })
}

// advance does all that can be done now.
func (x *execution) advance() {
	for x.phase == live && x.pass.running == nil {
		p := x.pass
		switch {
		case p.ready.Len() > 0:
			p.switchTo(p.ready.Pop())
		case p.applied < len(x.journal):
			x.applyNext()
		default:
			x.startWork()
			x.lingerIfIdle()
			return
		}
	}
}

func (x *execution) applyNext() {
	p := x.pass
	e := x.journal[p.applied]
	if x.host.rt.TestScheduler != nil {
		p.applied++
	} else {
		x.journal[0] = entry{}
		x.journal = x.journal[1:]
	}
	err := p.apply(e)
	switch {
	case err != nil:
		x.parkChanged(e.GetStep(), err)
	case e.GetEvent() == storev1.Entry_EVENT_ENDED:
		delete(x.works, string(e.GetStep().GetPlace()))
	case e.GetEvent() == storev1.Entry_EVENT_CANCELLED:
		x.cancelling, x.cancellation = false, e.GetError()
		for _, w := range x.sortedWorks() {
			w.cancel()
		}
	}
}

// committed adds entries to the journal.
func (x *execution) committed(entries []entry) {
	x.journal = append(x.journal, entries...)
	before := x.ended
	x.ended += countEnded(entries)
	if x.host.rt.TestScheduler == nil || x.phase != live || x.ended == before {
		return
	}
	hasDoubled := bits.Len(uint(x.ended/checkedSteps)) > bits.Len(uint(before/checkedSteps))
	if before < checkedSteps || hasDoubled {
		x.checking = true
		x.pass.end()
		x.beginPass()
	}
}

// parkChanged parks a run whose pass does not fit its journal. If that journal was fine for the same code a moment ago,
// which only the test kit tries, it is reported too.
func (x *execution) parkChanged(at *storev1.Step, err error) {
	x.park(string(at.GetName()), recordText("%v", err))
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
		x.parkChanged(unvisited[0], fmt.Errorf("%w: it has returned, but its journal has %s next", errChanged, describeStep(unvisited[0])))
		return
	}
	x.halt()
	x.ending = end
}

// park does nothing to a run that is halting already. step is the name of that at fault, or empty.
func (x *execution) park(step string, cause *storev1.Error) {
	if x.phase >= halting {
		return
	}
	if step != "" {
		cause = recordText("at step %q: %s", step, cause.GetText())
	}
	x.halt()
	x.ending = &ending{state: parked, step: step, cause: cause}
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
