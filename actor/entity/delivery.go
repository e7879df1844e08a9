package entity

import (
	std "context"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// maxDeliveries is how many inboxes of a shard are emptied at once, and how many of its reminders have a turn.
	maxDeliveries = 16

	firstPause        = 100 * time.Millisecond
	longestPause      = time.Minute     // after a turn has failed
	longestStorePause = 5 * time.Second // after the store has
	// longestSleep bounds how late a reminder is after the wall clock has jumped forward.
	longestSleep = time.Hour
)

// backOff returns the pause after so many failures in a row.
func backOff(failures uint32, longest time.Duration) time.Duration {
	return min(firstPause<<min(failures-1, 20), longest)
}

// delivery is what a call has if it is a stored send or a reminder, or is about one.
type delivery struct {
	item     string // of its record
	turnID   string
	attempts uint32 // that have failed before
	reminder string // its name, if it is one
	deferred bool   // it waits for room in the mailbox; guarded by the mutex of its host's pacer

	// A send has these.
	batch   *batch
	message *storev1.Message
	err     error // why its record cannot be read

	// A turn that fails sets these.
	recorded bool // the store has the failure, or is about to
	parked   bool
}

// deliveries is a shard's work on what is stored. Nothing here is needed for safety: a send or reminder stays in
// the store until its turn commits, and whenever the shard has a new host it looks there again.
type deliveries struct {
	mail      mail
	schedule  schedule
	reminding int

	faults      uint32 // of the store, in a row
	pausedUntil timer.Instant
	timer       timer.Entry
	timerAt     timer.Instant // zero unless the timer is set
}

// The caller of the shard's methods here holds its mutex, but for OnTimer.

// pump begins whatever deliveries are due and have room. Whatever may change that calls it.
func (s *shard) pump() {
	if s.kind.volatile || !s.delivers() {
		return
	}
	now := s.kind.rt.Now()
	if now < s.pausedUntil {
		s.wakeAt(s.pausedUntil)
		return
	}
	s.pumpInboxes()
	wall := time.Now()
	if next := s.pumpReminders(wall.UnixMicro()); next != never {
		s.wakeAt(now.Add(min(time.UnixMicro(next).Sub(wall), longestSleep)))
	}
}

func (s *shard) pumpAfter(c *call) {
	if c.op > opSend {
		s.pump()
	}
}

func (s *shard) wakeAt(at timer.Instant) {
	if at = max(at, 1); s.timerAt == 0 || at < s.timerAt {
		s.kind.timers.Clear(&s.timer)
		s.kind.timers.Set(&s.timer, at, s)
		s.timerAt = at
	}
}

func (s *shard) OnTimer(closed error) {
	if closed == nil {
		s.mu.Lock()
		defer s.unlockAndAnswer()
		s.timerAt = 0
		s.pump()
	}
}

// storeFailed pauses the deliveries. Those that were under way together count as one failure.
func (s *shard) storeFailed() {
	if now := s.kind.rt.Now(); now >= s.pausedUntil {
		s.faults++
		s.pausedUntil = now.Add(backOff(s.faults, longestStorePause))
	}
}

// retryNow ends the pauses, since a new host may succeed where the last one failed.
func (s *shard) retryNow() {
	s.faults, s.pausedUntil = 0, 0
	for _, in := range s.mail.inboxes { // the search that follows finds them again
		clear(in.held)
	}
}

// scan reads some keys, and then calls done under the mutex.
func (s *shard) scan(r storage.Range, done func(keys []storage.Key, ok bool)) {
	s.kind.rt.Go(role, func() {
		keys, err := s.kind.client.Keys(std.Background(), r)
		s.warnOfRead(err)
		s.mu.Lock()
		defer s.unlockAndAnswer()
		done(keys, err == nil)
		if err != nil {
			s.storeFailed()
		}
		s.pump()
	})
}

func (s *shard) warnOfRead(err error) {
	if err != nil && !s.kind.rt.Closing() {
		s.kind.warn("stored sends or reminders could not be read, and are tried again", "error", err)
	}
}

// takeDelivery reports whether a stored call is still to have its turn.
func (t *turn) takeDelivery() (bool, error) {
	t.host.dequeued()
	switch {
	case !t.host.delivers() || t.call.shard.state() != owned:
		return false, errSkipped
	case t.call.op == opRemind:
		return t.takeReminder()
	}
	return t.takeSend()
}

// turnReturned keeps a send that has failed from being overtaken. It is called before the key's next turn begins.
func (s *shard) turnReturned(c *call) {
	d, err := c.stored, c.turn.err
	c.entity.image.delivery = nil
	switch {
	case c.op != opDeliver || err == nil || d.parked:
	case d.recorded:
		d.batch.inbox.hold(senderOf(d.item), backOff(d.attempts+1, longestPause))
	case matches(err, errNewer):
		d.batch.inbox.hold(senderOf(d.item), longestPause)
	default:
		d.batch.cutShort = true
	}
}

// delivered notes that a stored call has ended.
func (s *shard) delivered(c *call) {
	d, err := c.stored, c.turn.err
	retryAt, unreadable := time.Now(), matches(err, errNewer) || c.op == opRemind && d.item == "" && matches(err, ErrSchema)
	switch {
	case err == nil || d.recorded:
		s.faults, err = 0, nil
	case unreadable:
		retryAt = retryAt.Add(longestPause)
	case err != errSkipped && err != errHostGone: //nolint:errorlint // wrapped, it comes with the store's failure
		s.storeFailed()
	}
	if c.op == opDeliver {
		d.batch.cutShort = d.batch.cutShort || err != nil && !unreadable
		d.batch.open.Done()
		return
	}
	s.reminding--
	if err != nil {
		s.schedule.insert(dueEntry{retryAt.UnixMicro(), c.key})
	}
}
