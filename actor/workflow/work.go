package workflow

import (
	"fmt"
	"math"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// A run that only waits stays in memory for minLinger, and lingerPerRecord more for each that a replay would read.
	minLinger       = time.Second
	lingerPerRecord = 100 * time.Millisecond
	// fewWorks is how many are looked at each time that a run falls idle.
	fewWorks = 16
)

// work is what is done for a call that the journal has no end of. It lasts until that end has been applied, and so may
// outlast its pass. The execution's mutex guards it, and the caller of each method in this file holds that.
type work struct {
	execution *execution
	call      *call
	order     int
	started   int64
	attempts  uint32
	until     int64 // when its sleep, wait or pause is over, or zero
	timer     timer.Entry
	isStarted bool
	decided   bool // its end is in the outbox, or further
	cancelled bool
	putOff    int // how often its timeout has waited for a signal

	queued    bool // for room to try a step, or in the outbox to be sent
	sent      bool
	try       *try
	abandoned int         // tries that have not returned
	measure   *tryMeasure // of its last try, until an item has that
}

// startWork starts that of the pass's new calls, which the journal has nothing more to say about.
func (x *execution) startWork() {
	p := x.pass
	var started, held []*work
	calls := p.unstarted
	p.unstarted = nil
	for _, c := range calls {
		if c.ended != nil || x.works[c.place()] != nil {
			continue
		}
		x.orders++
		w := &work{execution: x, call: c, order: x.orders, started: time.Now().UnixNano()}
		x.works[c.place()] = w
		w.restore()
		started = append(started, w)
	}
	x.readMail(len(started) > 0)
	for _, w := range append(x.held, started...) {
		switch {
		case w.decided || x.phase != live:
		case x.cancelling && !w.call.inUndo: // it could begin only to be cancelled
			held = append(held, w)
		default:
			w.start()
		}
	}
	x.held, x.hurry = held, false
}

// checkUnfinished ends a pass that has used up the journal, unless it has made the call of each unfinished step.
func (x *execution) checkUnfinished() {
	for _, step := range x.unfinishedSteps() {
		_, err := x.pass.callFor(step)
		if err != nil {
			x.parkChanged(step, err)
			return
		}
	}
	x.checking, x.pass.isChecked = false, true
	x.settleVersion()
}

// restore fills in what is stored of the work, and readies it for mail.
func (w *work) restore() {
	x, c := w.execution, w.call
	stored := c.begun
	if stored == nil {
		stored = x.failing[c.place()]
	}
	switch {
	case stored != nil:
		w.started, w.attempts, w.until = stored.GetStarted(), stored.GetAttempts(), stored.GetUntil()
		w.sent = c.send != nil && c.begun != nil
	case c.try == nil && c.send == nil:
		w.until = w.started + min(int64(max(c.wait, 0)), math.MaxInt64-w.started)
	}
	if c.step.GetSort() == storev1.Step_SORT_WAIT {
		x.addWait(w)
	}
}

// meetsCancellation reports whether the run's cancellation has been applied, and concerns the work.
func (w *work) meetsCancellation() bool { return w.execution.cancellation != nil && !w.call.inUndo }

func (w *work) start() {
	x, c := w.execution, w.call
	isPaused := w.until > time.Now().UnixNano() && !x.hurry
	w.cancelled = w.meetsCancellation()
	switch {
	case w.sent:
		w.cancelChild()
	case w.cancelled && (c.try == nil || isPaused || !x.interrupted):
		w.decide(encoded{}, x.cancellation)
	case c.misfit != nil:
		x.park(c.name(), recordText("%v: its result cannot be stored: %v", eventbus.ErrType, c.misfit))
	case c.begun == nil && x.isFull(c):
		x.park(c.name(), recordText("the run has reached its limit of %d records or %d MiB", maxRecords, maxBytes>>20))
	case c.try == nil && c.send == nil:
		w.startWaiting()
	case isPaused:
		w.setTimer()
	default:
		w.attempt()
	}
	w.isStarted = true
}

// isFull reports whether the journal has no room for a call. Undos have as much again, so that such a run can be cancelled.
func (x *execution) isFull(c *call) bool {
	room := 1
	if c.inUndo {
		room = 2
	}
	return x.records >= room*maxRecords || x.bytes >= room*maxBytes
}

func (w *work) startWaiting() {
	if w.until <= time.Now().UnixNano() {
		w.timeUp()
		return
	}
	if w.call.begun == nil {
		w.execution.push(item{entry: w.newEntry(storev1.Entry_EVENT_BEGUN)})
	}
	w.setTimer()
}

// attempt tries a step, or a send.
func (w *work) attempt() {
	x := w.execution
	x.host.ctx.Timers().Clear(&w.timer)
	w.until = 0
	if w.call.try != nil {
		w.queueTry()
		return
	}
	w.queued = true
	x.push(item{send: w})
}

// isPaused reports whether the work has failed, and waits to be tried again.
func (w *work) isPaused() bool {
	return w.isStarted && (w.call.try != nil || w.call.send != nil) && w.until != 0 && !w.decided
}

func (w *work) setTimer() {
	h := w.execution.host
	h.ctx.Timers().Set(&w.timer, h.rt.Now().Add(time.Until(time.Unix(0, w.until))), w)
}

// OnTimer ends a sleep, a wait or a pause. It takes the mutex.
func (w *work) OnTimer(closed error) {
	x := w.execution
	x.mu.Lock()
	defer x.unlock()
	switch {
	case closed != nil || w.decided || w.until == 0 || x.phase != live:
	case w.until > time.Now().UnixNano(): // the time of day has been set back, or this is the timer of an earlier pause
		x.host.ctx.Timers().Clear(&w.timer)
		w.setTimer()
	case w.isPaused():
		w.attempt()
	default:
		w.timeUp()
	}
}

func (w *work) timeUp() {
	switch {
	case w.call.step.GetSort() != storev1.Step_SORT_WAIT:
		w.decide(encoded{}, nil)
	case w.until == w.started:
		w.timeOut()
	default: // a signal that was stored in time may not have had its turn
		w.execution.push(item{timeUp: w})
	}
}

func (w *work) timeOut() {
	w.decide(encoded{}, recordError(fmt.Errorf("%w: the signal %q has not come", eventbus.ErrTimeout, w.call.name())))
}

// cancel follows the run's cancellation.
func (w *work) cancel() {
	if w.cancelled || w.decided || w.call.inUndo || !w.isStarted {
		return
	}
	w.cancelled = true
	switch {
	case w.try != nil:
		w.try.cancel()
	case w.sent:
		w.cancelChild()
	case w.queued && w.call.send != nil: // it may be on its way, and is then awaited
	default:
		w.decide(encoded{}, w.execution.cancellation)
	}
}

// cancelChild does nothing for any other work. To do it twice does no harm.
func (w *work) cancelChild() {
	if w.cancelled && w.call.sendCancel != nil {
		w.execution.push(item{cancel: w})
	}
}

// stop ends whatever of the work can be ended.
func (w *work) stop() {
	w.execution.host.ctx.Timers().Clear(&w.timer)
	if w.try != nil {
		w.try.cancel()
	}
	if w.queued && w.call.try != nil {
		w.queued = false
		w.execution.busy--
	}
}

func (w *work) newEntry(event storev1.Entry_Event) *storev1.Entry {
	e := &storev1.Entry{Event: event, At: time.Now().UnixNano(), Step: w.call.step, Started: w.started, Attempts: w.attempts}
	if event != storev1.Entry_EVENT_ENDED {
		e.Until = w.until
	}
	return e
}

// decide gives the work its end.
func (w *work) decide(result encoded, cause *storev1.Error) { w.execution.push(w.end(result, cause)) }

func (w *work) end(result encoded, cause *storev1.Error) item {
	x := w.execution
	w.decided = true
	w.stop()
	w.attempts = max(w.attempts, 1)
	e := w.newEntry(storev1.Entry_EVENT_ENDED)
	e.Value, e.Error = result.value, cause
	_, wasFailing := x.failing[w.call.place()]
	delete(x.failing, w.call.place())
	return item{entry: e, result: result, wasFailing: wasFailing, measure: w.takeMeasure()}
}

// noteFailure records a try that has failed.
func (w *work) noteFailure(cause *storev1.Error) {
	x := w.execution
	e := w.newEntry(storev1.Entry_EVENT_FAILING)
	e.Error = cause
	if x.failing == nil {
		x.failing = map[string]*storev1.Entry{}
	}
	x.failing[w.call.place()] = e
	x.push(item{entry: e, measure: w.takeMeasure()})
}

// isIdle reports whether the run only waits, and has stored all that it knows.
func (x *execution) isIdle() bool {
	if x.phase != live {
		return false
	}
	p := x.pass
	return p.running == nil && p.ready.Len() == 0 && p.applied == len(x.journal) && x.busy == 0 && len(x.items) == 0 && !x.cancelling
}

// lingerIfIdle has a run that only waits be put away: at once if nothing can come soon, and else after its linger.
func (x *execution) lingerIfIdle() {
	if !x.isIdle() || x.inTurn {
		return
	}
	linger := minLinger + time.Duration(x.records)*lingerPerRecord
	x.wantsTurn = x.stay.IsSuspect()
	x.wantsAway = x.stay.IsCrowded() || len(x.works) <= fewWorks && x.onlySleepsPast(time.Now().Add(linger).UnixNano())
	if !x.wantsAway {
		x.setTimer(linger + time.Millisecond) // after a sleep that is as long
	}
}

func (x *execution) onlySleepsPast(at int64) bool {
	for _, w := range x.works {
		if w.until <= at || w.call.step.GetSort() == storev1.Step_SORT_WAIT {
			return false
		}
	}
	return true
}

// firstUntil returns when the first of the works' times is up, or zero if none has one.
func (x *execution) firstUntil() (first int64) {
	for _, w := range x.works {
		if w.until != 0 && (first == 0 || w.until < first) {
			first = w.until
		}
	}
	return first
}
