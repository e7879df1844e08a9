package eventbus

import (
	std "context"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

// flowControl is the part of a receiver that only a paused, limited or closing one uses. The receiver's mutex guards it.
//
// An arriving message joins the backlog, and the oldest leaves it if one may begin, which keeps their order.
// When another may begin with no arrival, one resume marker is queued to take it.
type flowControl struct {
	backlog     container.FIFO[held]
	watchers    container.List[*watcher]
	inFlight    int // counted only under a limit
	maxInFlight int
	paused      bool
	resuming    bool // a resume marker is queued
	leaving     bool // nobody is left to resume it, so a pause now closes it
	closed      bool // what it holds is failed, not handled
	orphaned    bool // its consumer crashed, and the next life has yet to claim it
}

type held struct {
	body any
	env  *envelope
}

// resumeMarker marks a task that brings no message.
var resumeMarker = new(envelope)

func (g *flowControl) open() bool {
	return g.backlog.Len() > 0 && !g.paused && (g.maxInFlight == 0 || g.inFlight < g.maxInFlight)
}

// pass takes an arriving message, or a resume marker, and returns the message to handle now, if any.
func (r *receiver) pass(arrival held) (next held, ok bool) {
	r.change(func(g *flowControl) {
		if arrival.env != resumeMarker {
			g.backlog.Push(arrival)
		} else {
			g.resuming = false
		}
		if ok = !g.closed && g.open(); ok {
			next = g.backlog.Pop()
			if g.maxInFlight > 0 {
				g.inFlight++
			}
		}
	})
	return next, ok
}

func (r *receiver) endInFlight() { r.change(func(g *flowControl) { g.inFlight-- }) }

// change edits flow control and then does whatever its new state calls for.
func (r *receiver) change(edit func(*flowControl)) {
	g := &r.flow
	var lost container.FIFO[held]
	r.mu.Lock()
	edit(g)
	if g.closed = g.closed || g.leaving && g.paused; g.closed {
		lost, g.backlog = g.backlog, lost
	}
	if gated := g.closed || g.paused || g.maxInFlight > 0 || g.backlog.Len() > 0; gated != r.controlled.Load() {
		r.controlled.Store(gated)
	}
	resume := g.open() && !g.resuming
	g.resuming = g.resuming || resume
	r.wakeWatchers()
	r.mu.Unlock()

	if resume {
		r.port.Send(nil, resumeMarker)
	}
	if lost.Len() > 0 {
		defer r.finishUnhandled(lost.Len())
		for _, m := range lost.Items() {
			r.bus.undeliverable(r.route.name, m, errConsumerGone)
		}
	}
}

// close takes the receiver out of routing and fails what it holds.
func (r *receiver) close() {
	r.bus.routes.leave(r)
	r.change(func(g *flowControl) { g.closed, g.orphaned = true, false })
}

// watcher waits for a receiver to get through its first count messages.
type watcher struct {
	count        uint64
	evenOrphaned bool // wait through a restart
	reached      executor.Signal
	link         container.Link[*watcher]
}

// through reports whether each message that w waits for is finished, or can go no further for now.
// The caller holds mu.
func (r *receiver) through(w *watcher) bool {
	g, n := &r.flow, r.finished.Load()
	if g.paused {
		n += uint64(g.backlog.Len())
	}
	return n >= w.count || g.orphaned && !w.evenOrphaned
}

func (r *receiver) wakeWatchers() {
	for w := range r.flow.watchers.All() {
		if r.through(w) {
			w.reached.Fire()
		}
	}
}

// flush waits for the messages accepted so far.
func (r *receiver) flush(ctx std.Context, evenOrphaned bool) error {
	count := r.acceptedSoFar()
	if r.finished.Load() >= count {
		return nil
	}
	w := &watcher{count: count, evenOrphaned: evenOrphaned}
	r.change(func(g *flowControl) {
		g.watchers.Push(&w.link, w)
		r.watchers.Add(1)
	})
	defer r.change(func(g *flowControl) {
		g.watchers.Remove(&w.link)
		r.watchers.Add(-1)
	})
	return w.reached.Wait(ctx)
}
