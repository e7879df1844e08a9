// Package reply is the wait for a reply, on the bus and from an entity.
//
// A reply, a failure, the deadline and the requester's cancellation race to end a request. The winner writes the
// outcome, and then tells the requester, exactly once. A requester that stops waiting joins the race, and then waits for
// whoever has won. So it never reads an outcome that is still being written.
package reply

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/timer"
)

// The bits of Race.State.
const (
	// Ended is set by the winner.
	Ended = 1 << iota
	// Begun says that a handler, or another node, has the request or may have.
	Begun
	// FirstSpare is the lowest bit that the owner of a Race may use for itself.
	FirstSpare
)

// Race is how far a request has got.
type Race struct {
	State atomic.Uint32
	// Deadline is written before the request is sent.
	Deadline timer.Instant

	told executor.Signal
}

// Has reports whether any of those bits is set.
func (r *Race) Has(bits uint32) bool { return r.State.Load()&bits != 0 }

// Begin reports whether the request is still wanted. From then on it counts as delivered.
func (r *Race) Begin() bool { return r.State.Or(Begun)&Ended == 0 }

// End reports whether the caller has won, and whether the request had begun by then.
func (r *Race) End() (won, begun bool) {
	before := r.State.Or(Ended)
	return before&Ended == 0, before&Begun != 0
}

// Tell wakes the requester. It is the last that the winner does with the request, since the requester may reuse that.
func (r *Race) Tell() { r.told.Fire() }

// Start sets the deadline: after the timeout, or that of ctx if it is earlier. It returns the time now.
func (r *Race) Start(ctx context.Context, from *core.Context, timeout time.Duration) timer.Instant {
	now := from.Runtime().Now()
	r.Deadline = now.Add(timeout)
	if ctx != from.Public() { // which has no deadline
		if deadline, ok := ctx.Deadline(); ok {
			r.Deadline = min(r.Deadline, from.Runtime().InstantOf(deadline))
		}
	}
	return now
}

// Request is what a Timeout ends.
type Request interface {
	// OnTimer is called at the deadline, or with an error when the queue closes.
	timer.Handler
	// GiveUp joins the race, for a requester whose context has ended with that error.
	GiveUp(error)
}

// Timeout is a request's place in a queue of timers. It is apart from the Race, which a handler's context may keep
// after the request has been reused.
type Timeout struct {
	// Queue is written before anything can end the request.
	Queue *timer.Queue

	entry timer.Entry
}

// Set has the request's OnTimer called at the race's deadline. It reports false if the queue has closed.
func (t *Timeout) Set(race *Race, request Request) bool {
	return t.Queue.Set(&t.entry, race.Deadline, request)
}

// Clear reports whether the timeout was set, and now never fires.
func (t *Timeout) Clear() bool { return t.Queue != nil && t.Queue.Clear(&t.entry) }

// Await waits until the request has ended, which it does at the latest when ctx does. It reports whether the timeout
// was cleared before it could fire: only then may the request be reused.
func (t *Timeout) Await(ctx context.Context, from *core.Context, race *Race, request Request) (cleared bool) {
	if ctx == from.Public() && t.Queue == from.Timers() {
		ctx = context.Background() // the timeout fires when that context ends
	}
	if err := race.told.Wait(ctx); err != nil {
		request.GiveUp(err)
		race.told.WaitRegardless()
	}
	return t.Queue.Clear(&t.entry)
}
