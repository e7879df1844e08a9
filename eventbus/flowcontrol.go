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
	flushes     executor.WaitList[progress]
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

func (f *flowControl) open() bool {
	return f.backlog.Len() > 0 && !f.paused && (f.maxInFlight == 0 || f.inFlight < f.maxInFlight)
}

// pass takes an arriving message, or a resume marker, and returns the message to handle now, if any.
func (r *receiver) pass(arrival held) (next held, ok bool) {
	r.change(func(f *flowControl) {
		if arrival.env != resumeMarker {
			f.backlog.Push(arrival)
		} else {
			f.resuming = false
		}
		if ok = !f.closed && f.open(); ok {
			next = f.backlog.Pop()
			if f.maxInFlight > 0 {
				f.inFlight++
			}
		}
	})
	return next, ok
}

func (r *receiver) endInFlight() { r.change(func(f *flowControl) { f.inFlight-- }) }

// change edits flow control and then does whatever its new state calls for.
func (r *receiver) change(edit func(*flowControl)) {
	f := &r.flow
	var lost container.FIFO[held]
	r.mu.Lock()
	edit(f)
	if f.closed = f.closed || f.leaving && f.paused; f.closed {
		lost, f.backlog = f.backlog, lost
	}
	if controlled := f.closed || f.paused || f.maxInFlight > 0 || f.backlog.Len() > 0; controlled != r.controlled.Load() {
		r.controlled.Store(controlled)
	}
	resume := f.open() && !f.resuming
	f.resuming = f.resuming || resume
	f.flushes.WakeIf(r.reached)
	r.mu.Unlock()

	if resume {
		r.port.Send(nil, resumeMarker)
	}
	if lost.Len() > 0 {
		defer func() { // even if a dead-letter hook ends the goroutine
			for range lost.Len() {
				r.finish(nil, unhandled)
			}
		}()
		for _, m := range lost.Items() {
			r.bus.undeliverable(r.route.name, m, errConsumerGone)
		}
	}
}

// close takes the receiver out of routing and fails what it holds.
func (r *receiver) close() {
	r.bus.routes.leave(r)
	r.change(func(f *flowControl) { f.closed, f.orphaned = true, false })
}

// progress is what a flush waits for: that the receiver has got through its first count messages.
type progress struct {
	count        uint64
	evenOrphaned bool // wait through a restart
}

// reached reports whether each message up to goal is finished, or can go no further for now.
// The caller holds mu.
func (r *receiver) reached(goal progress) bool {
	f, n := &r.flow, r.finished.Load()
	if f.paused {
		n += uint64(f.backlog.Len())
	}
	return n >= min(goal.count, r.acceptedSoFar()) || f.orphaned && !goal.evenOrphaned
}

// flush waits for the messages accepted so far.
func (r *receiver) flush(ctx std.Context, evenOrphaned bool) error {
	goal := progress{r.acceptedSoFar(), evenOrphaned}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watcherCount.Add(1) // before the check, so that a message that finishes after it wakes the list
	defer r.watcherCount.Add(-1)
	if r.reached(goal) {
		return nil
	}
	return r.flow.flushes.Wait(ctx, &r.mu, goal)
}
