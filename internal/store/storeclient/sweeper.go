package storeclient

import (
	"sync"
	"time"
)

// sweepDelay gathers the records that expire within it into one sweep.
const sweepDelay = time.Minute

// sweeper has the backend remove expired records. Its timer is set only while there are such records, so an idle
// store costs nothing. mu guards the fields below it.
type sweeper struct {
	link *link

	mu      sync.Mutex
	timer   *time.Timer
	due     time.Time // zero unless the timer is set
	stopped bool
}

// sweepIn asks for a sweep a little after d.
func (s *sweeper) sweepIn(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := time.Now().Add(d).Add(sweepDelay)
	switch {
	case s.stopped || !s.due.IsZero() && !due.Before(s.due):
		return
	case s.timer == nil:
		s.timer = s.link.rt.AfterFunc(time.Until(due), func() { s.link.rt.Go(role, s.sweep) })
	default:
		s.timer.Reset(time.Until(due))
	}
	s.due = due
}

func (s *sweeper) sweep() {
	s.mu.Lock()
	s.due = time.Time{} // first, so that a commit which this sweep misses asks for another
	s.mu.Unlock()
	var next time.Duration
	var err error
	for next == 0 && err == nil {
		next, err = retry(s.link, s.link.backend.Sweep)
	}
	if err != nil && s.link.ctx.Err() == nil {
		s.link.rt.Logger.Warn("expired records could not be removed from the store", "error", err)
	}
	if err != nil || next > 0 {
		s.sweepIn(max(next, 0))
	}
}

func (s *sweeper) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	if s.timer != nil {
		s.timer.Stop()
	}
}
