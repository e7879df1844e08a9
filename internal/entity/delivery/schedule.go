package delivery

import (
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// lookAhead is how soon a reminder must be due to be kept in memory.
	lookAhead = time.Minute
	// maxSoon is how many a shard reads at once, and keeps ahead of their time.
	maxSoon = 256
	// longestSleep bounds how late a reminder is after the wall clock has jumped forward.
	longestSleep = time.Hour
)

// schedule is what a queue knows of the store's index of reminders. Each entry there is in soon or fresh, or is having
// its turn, or is being read, or else comes after the ID in after and is not due before scanAt. So none is forgotten.
// An entry in memory may be out of date, which does no harm: the entity's own record decides, as the turn begins.
type schedule struct {
	soon dueList
	// fresh were set by requests and sends. Each may go ahead of older ones as it falls due, so that entities which
	// are behind with their reminders do not delay one that is not.
	fresh    dueList
	after    string
	scanAt   int64
	scanning bool
	scanFrom int64 // what scanAt was as the scan began
	granted  bool  // it has room for one more turn
	asking   bool  // for that
}

// dueList is in order.
type dueList []records.Due

func (l *dueList) insert(d records.Due) {
	if at, found := slices.BinarySearchFunc(*l, d, records.Due.Compare); !found {
		*l = slices.Insert(*l, at, d)
	}
}

func (l *dueList) remove(d records.Due) {
	if at, found := slices.BinarySearchFunc(*l, d, records.Due.Compare); found {
		*l = slices.Delete(*l, at, at+1)
	}
}

func (l *dueList) pop() records.Due {
	d := (*l)[0]
	*l = (*l)[1:]
	if len(*l) == 0 {
		*l = nil
	}
	return d
}

// NoteDue notes that a commit has moved a key's first reminder from one time to another. Either may be records.Never.
// byReminder says that it was that of a reminder's turn.
func (q *Queue) NoteDue(key string, from, to int64, byReminder bool) {
	s, next := &q.schedule, records.Due{At: to, Key: key}
	s.soon.remove(records.Due{At: from, Key: key})
	s.fresh.remove(records.Due{At: from, Key: key})
	if byReminder || !isSoon(to) {
		s.add(next)
		return
	}
	s.fresh.insert(next)
	if len(s.fresh) > maxSoon {
		s.add(s.fresh[maxSoon])
		s.fresh = s.fresh[:maxSoon]
	}
}

// SearchReminders notes that any key may have a reminder.
func (q *Queue) SearchReminders() { q.schedule.leave(0, "") }

func isSoon(at int64) bool { return at != records.Never && at <= time.Now().Add(lookAhead).UnixMicro() }

// offerReminder reports whether one was due and could start. If none is due it sets the timer for the next.
func (q *Queue) offerReminder() bool {
	s := &q.schedule
	if len(s.soon) == 0 && len(s.fresh) == 0 && s.scanAt == records.Never || !q.target.TakesReminders() {
		return false
	}
	wall := time.Now()
	now := wall.UnixMicro()
	for len(s.fresh) > 0 && s.fresh[0].At <= now {
		d := s.fresh.pop()
		if q.fresh < maxFresh && tryTake(&q.kind.small, turnSize, forFresh) {
			s.soon.remove(d)
			q.startReminder(d.Key, &q.fresh)
			return true
		}
		s.add(d)
	}
	next := int64(records.Never)
	switch {
	case !s.isDue(now):
		if !s.scanning && s.scanAt <= now {
			q.scanReminders()
		}
		next = s.next()
	case q.starting < maxStarting && q.takeReminderRoom():
		q.startReminder(s.soon.pop().Key, &q.starting)
		return true
	}
	if len(s.fresh) > 0 {
		next = min(next, s.fresh[0].At)
	}
	if next != records.Never {
		q.wakeAt(q.kind.Runtime.Now().Add(min(time.UnixMicro(next).Sub(wall), longestSleep)))
	}
	return false
}

// takeReminderRoom reports false if the kind has too many turns under way. The queue is pumped once it has not.
func (q *Queue) takeReminderRoom() bool {
	s := &q.schedule
	if s.granted || s.asking {
		granted := s.granted
		s.granted = false
		return granted
	}
	request := q.kind.small.Take(turnSize, func() {
		q.target.Update(func() {
			s.asking = false
			s.granted = true
		})
	})
	s.asking = request != nil
	return request == nil
}

func (q *Queue) startReminder(key string, slots *int) {
	item := &Item{Key: key, Fresh: slots == &q.fresh, slot: take(slots)}
	if !q.target.Offer(item) {
		free(&item.slot)
	}
}

// reminderEnded keeps the key in the schedule if its turn has changed nothing, and so no NoteDue has come.
func (q *Queue) reminderEnded(item *Item, outcome Outcome) {
	free(&item.slot)
	q.kind.small.Give(turnSize)
	switch outcome {
	case Unreadable:
		q.schedule.soon.insert(records.Due{At: time.Now().Add(AfterFailure.Longest).UnixMicro(), Key: item.Key})
	case PutOff:
		q.schedule.soon.insert(records.Due{At: time.Now().Add(afterPutOff.Pause(1)).UnixMicro(), Key: item.Key})
	case Skipped, StoreFailed:
		q.schedule.soon.insert(records.Due{At: time.Now().UnixMicro(), Key: item.Key})
	default:
	}
}

func (q *Queue) scanReminders() {
	s := &q.schedule
	s.scanning = true
	s.scanFrom = s.scanAt
	s.scanAt = records.Never
	rest := q.shard.All(storage.Due)
	rest.AfterID = s.after
	rest.Limit = maxSoon + 1
	q.list(rest, false, func(keys []storage.Key, err error) {
		s.scanning = false
		if err == nil {
			s.scanned(rest.AfterID, keys)
		} else {
			s.leave(0, rest.AfterID)
		}
	})
}

func (s *schedule) forget() {
	s.soon = nil
	s.fresh = nil
	s.scanAt = records.Never
}

// add notes an entry of the index.
func (s *schedule) add(d records.Due) {
	switch {
	case d.At == records.Never:
	case len(s.soon) < maxSoon && isSoon(d.At):
		s.soon.insert(d)
	default:
		s.leave(d.At, records.Due{At: d.At}.ID())
	}
}

// leave notes that entries which are due from at on, and come after that ID, are only in the store.
func (s *schedule) leave(at int64, after string) {
	if s.scanAt == records.Never || after < s.after {
		s.after = after
	}
	s.scanAt = min(s.scanAt, at)
}

// unreadFrom returns the time from which the index may have entries that soon lacks.
func (s *schedule) unreadFrom() int64 {
	if s.scanning {
		return min(s.scanAt, s.scanFrom)
	}
	return s.scanAt
}

// isDue reports whether the first of soon is due, and no older entry may be waiting in the store.
func (s *schedule) isDue(now int64) bool {
	return len(s.soon) > 0 && s.soon[0].At <= min(now, s.unreadFrom())
}

// next returns when there is next something to do.
func (s *schedule) next() int64 {
	at := int64(records.Never)
	if !s.scanning {
		at = s.scanAt
	}
	if len(s.soon) > 0 && s.soon[0].At <= s.unreadFrom() { // else a scan comes first
		at = min(at, s.soon[0].At)
	}
	return at
}

// scanned takes in the keys that follow after in the index, of which there are up to one more than maxSoon.
func (s *schedule) scanned(after string, keys []storage.Key) {
	now := time.Now()
	for i, key := range keys {
		d := records.ParseDue(key.ID)
		if i == maxSoon || d.At > now.Add(lookAhead).UnixMicro() || d.At > now.UnixMicro() && len(s.soon) >= maxSoon {
			s.leave(d.At, after)
			return
		}
		s.soon.insert(d)
		after = key.ID
	}
}
