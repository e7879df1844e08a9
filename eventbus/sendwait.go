package eventbus

import (
	std "context"
	"errors"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/timer"
)

// waitingSend is a SendWait, or a message from another node, that waits for room. Whoever makes room sends the
// message for it, so waiting senders are served in order and none can be overtaken for ever.
type waitingSend struct {
	outgoing
	link    container.Link[*waitingSend]
	line    *waitingLine
	timeout timer.Entry
	done    executor.Signal
	full    int   // how many consumers a publish from another node has missed
	err     error // written under the route's mutex, as it leaves the list
}

func (t *target) sendWait(ctx std.Context, body any, opts []SendOption) error {
	err := t.sendOrWait(ctx, body, opts)
	executor.ConsumeBudget() // afterwards, so that the message keeps its place
	return err
}

func (t *target) sendOrWait(ctx std.Context, body any, opts []SendOption) error {
	m := outgoing{to: t.key, kind: t.types.body, body: body}
	if err := m.open(ctx, Sent, opts); err != nil {
		return m.close(err)
	}
	r, err := m.bus.routes.find(&t.key), ErrFull
	if r == nil || r.waiting.Load() == 0 {
		err = m.route()
	}
	if errors.Is(err, ErrFull) {
		err = ErrNoHandlers
		if r = m.bus.routes.find(&t.key); r != nil {
			err = r.waitForRoom(ctx, &waitingSend{outgoing: m})
		}
	}
	return m.close(err)
}

func (r *route) waitForRoom(ctx std.Context, w *waitingSend) error {
	set := r.receivers.Load().seenBy(w.from)
	if len(set.list) == 0 && set.reachesCluster(&w.outgoing) && set.checkTypes(&w.outgoing) == nil {
		if err := w.encode(); err != nil { // now, which spares it the goroutine of encodeIsolated
			return err
		}
	}
	timers := w.from.Timeouts()
	if !timers.Set(&w.timeout, w.from.Runtime().Now().Add(w.sendSettings.timeout), &w.done) {
		return errSenderGone
	}
	defer timers.Clear(&w.timeout)

	r.addWaiting(w)

	interrupted := w.done.Wait(ctx)

	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.lines.remove(w) {
		return w.err
	}
	r.waiting.Add(-1)
	if interrupted == nil && timers == w.from.Timeouts() || errors.Is(interrupted, std.DeadlineExceeded) {
		return errNoRoom
	}
	return interruption(w.from, interrupted)
}

func (r *route) addWaiting(w *waitingSend) {
	r.mu.Lock()
	if r.lines == nil {
		r.lines = new(waitingLines)
	}
	r.lines.push(w)
	first := r.waiting.Add(1) == 1
	r.mu.Unlock()
	if first || w.fromRemote || r.receivers.Load().others != nil { // room made before waiting was raised has told nobody
		r.retryWaitingSends()
	}
}

// retryWaitingSends sends for those who wait, as long as there is room, and fails them if there is no consumer.
func (r *route) retryWaitingSends() {
	if r.waiting.Load() == 0 {
		return
	}
	for _, w := range r.offerWaiting() { // without the mutex, since hooks run
		if w.err != nil {
			w.refuseInbound(w.err)
		}
		for range w.full {
			w.note(ErrFull)
		}
	}
}

// giveRoom is retryWaitingSends for room that one receiver has made.
func (r *route) giveRoom(to *receiver) {
	if r.waiting.Load() != 0 && !r.fill(to) {
		r.retryWaitingSends()
	}
}

// fill gives the receiver what waits, and reports false if it cannot choose for it. The other receivers are full or
// will be filled in turn, so it need not try them.
func (r *route) fill(to *receiver) bool {
	set := r.receivers.Load()
	if set.others != nil || to.replaced.Load() || to.unrouted() {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.lines.lines) != 1 {
		return len(r.lines.lines) == 0
	}
	for w := range r.lines.lines[0].sends.All() {
		if w.fromRemote && (w.env.published || to.noRemote) || set.checkTypes(&w.outgoing) != nil {
			return false
		} else if !to.reserve() {
			break
		}
		to.port.Send(w.body, w.env)
		w.err = nil
		r.endWait(w)
	}
	return true
}

// endWait's caller holds mu.
func (r *route) endWait(w *waitingSend) {
	r.lines.remove(w)
	r.waiting.Add(-1)
	w.done.Fire()
}
