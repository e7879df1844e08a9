package scheduler

import "github.com/vertigo/vertigo/internal/executor"

// runHere has the calling goroutine, which is no task, run a slice of box in place of an idle loop's own. That
// saves waking the loop and being woken by it. The loop's goroutine stays parked meanwhile, and whatever the slice
// leaves to do is passed to it.
func (s *loops) runHere(box *executor.Mailbox) {
	l := s.idle.claimAny()
	switch {
	case l == nil:
		s.pushShared(box)
		return
	case l.parked:
		l.busy.update(l)
		l.borrowed, l.guest = true, box
		l.lane.DriveOneTask(&l.fibers)
		l.borrowed = false
		if l.pinned.waiting.Len() == 0 && l.ready.empty() && l.becomeIdle(true) {
			return
		}
	default:
		l.pushBalanced(box)
	}
	l.resume()
}

func (l *loop) nextGuest(unfinished *executor.Mailbox) (box *executor.Mailbox) {
	if unfinished != nil {
		l.pushBalanced(unfinished)
	}
	box, l.guest = l.guest, nil
	return box
}
