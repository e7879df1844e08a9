package workflow

import (
	std "context"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/store/records"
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
	isNew    bool // nothing of it is stored
	// interrupted says that a step may have begun in the last execution, and left no record.
	interrupted bool
	trace       std.Context //nolint:containedctx // it only has the trace of the start, and is nil without one

	mu       sync.Mutex
	phase    phase
	isActive bool // it is counted as in memory
	hurry    bool // failing steps do not wait out their pauses
	pass     *pass
	version  int       // that its next pass has
	fallback *fallback // nil unless a lower version may still be tried
	journal  []entry   // committed; but for the test kit, only those that have not been applied
	ended    int       // how many of its steps have their end in the journal
	records  int       // in the journal, with those on their way there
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
	// suspectFor is how long a run must last, with no commit, before the last crashes no longer count against it.
	suspectFor = 20 * time.Second
	// checkedSteps is how many steps of a run are each followed by a replay in the test kit. Then that is at doublings.
	checkedSteps = 100
)

func newExecution(h *host, at records.Location, run *storev1.Run, hurry bool) *execution {
	x := &execution{
		host: h, at: at, input: run.GetInput(), identity: string(run.GetIdentity()), started: run.GetStarted(),
		version: int(run.GetVersion()), isNew: run.GetResumed() == 0, interrupted: run.GetActive(), hurry: hurry,
		works: map[string]*work{}, trace: traceOf(run), fallback: newFallback(run),
	}
	x.seen, x.isCancelled = run.GetMail(), run.GetCancelled()
	return x
}

// stepID does not depend on the store, so it is the same after a restore.
func (x *execution) stepID(c *call) string {
	return placeOf(x.host.def.name, x.at.Key, x.identity, c.firstPlace)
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

// tries takes the mutex, and describes the first of the steps that have begun and not ended.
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
		case !p.isChecked:
			x.checkUnfinished()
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
