package eventbus

import (
	std "context"

	"github.com/vertigo/vertigo/internal/shed"
)

// admit decides whether a request begins, and ends it if not. It returns the request as work to be timed, if it is
// to be: a receiver with no backlog reads no clock.
func (r *receiver) admit(m held, req *request) (timed shed.Work, ok bool) {
	if r.acceptedSoFar()-r.finished.Load() <= 1 {
		r.overload.Clear()
	} else if timed = (shed.Work{Queued: req.began, Began: r.bus.rt.Now(), Deadline: req.race.Deadline}); !r.overload.Admits(timed) {
		if timed.Began >= timed.Deadline {
			req.GiveUp(std.DeadlineExceeded) // its timer may be late
		}
		r.bus.undeliverable(r.route.name, m, errTooLate)
		return timed, false
	}
	if ok = req.start(); !ok {
		r.bus.undeliverable(r.route.name, m, errRequesterGone)
	}
	return timed, ok
}
