package eventbus

import (
	std "context"
	"time"

	"github.com/vertigo/vertigo/internal/timer"
)

// A queue that grows past its requests' timeouts collapses: each request reaches the front with too little time left,
// and the handler works only for callers who leave before it is done. So a receiver that has seen a request time
// out after queueing is overloaded until its backlog is gone. Meanwhile it keeps an estimate of the time that its
// handler needs, and sheds the requests that have queued and have less left. One with no backlog reads no clock.

// queuedShare is the part of its time that a request must have spent in the queue before that counts against it.
const queuedShare = 8

// admit decides whether a request begins, and ends it if not. It returns when it began, or zero if it is not timed.
func (r *receiver) admit(m held, req *request) (began timer.Instant, ok bool) {
	if r.acceptedSoFar()-r.finished.Load() > 1 {
		began = max(1, r.bus.rt.Now())
		needed, left := time.Duration(r.needed.Load()), time.Duration(req.deadline-began)
		switch {
		case left <= 0:
			r.needed.CompareAndSwap(0, 1)
			req.giveUp(std.DeadlineExceeded) // its timer may be late
		case needed > 0 && req.queuedLong(began) && left < needed+needed/4+time.Duration(began-req.began)/64:
			r.bus.undeliverable(r.route.name, m, errTooLate)
			return 0, false
		}
	} else if r.needed.Load() != 0 {
		r.needed.Store(0)
	}
	if !req.start() {
		r.bus.undeliverable(r.route.name, m, errRequesterGone)
		return 0, false
	}
	return began, true
}

func (r *request) queuedLong(until timer.Instant) bool {
	return until-r.began > (r.deadline-r.began)/queuedShare
}

// noteHandled updates the estimate, which is the longest of the recent times. Racing updates may lose one.
func (r *receiver) noteHandled(req *request, began timer.Instant) {
	needed := r.needed.Load()
	if needed == 0 && !req.queuedLong(began) {
		return
	}
	now := r.bus.rt.Now()
	switch took := int64(now - began); {
	case now >= req.deadline && req.queuedLong(began): // it may have been cut short
		r.needed.Store(max(needed, 2*took, 1))
	case needed > 0:
		r.needed.Store(max(needed-needed/16, took, 1))
	}
}
