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
)

// schedule is what a queue knows of the store's index of reminders. Each entry there is in soon, or is having its turn,
// or is being read, or else comes after the ID in after and is not due before scanAt. So none is forgotten. An entry in
// soon may be out of date, which does no harm: the entity's own record decides, as the turn begins.
// The queue's mutex guards it.
type schedule struct {
	soon     []records.Due // in order
	after    string
	scanAt   int64
	scanning bool
	scanFrom int64 // what scanAt was as the scan began
}

// NoteDue notes that a commit has moved a key's first reminder from one time to another. Either may be records.Never.
func (q *Queue) NoteDue(key string, from, to int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.schedule.remove(records.Due{At: from, Key: key})
	q.schedule.add(records.Due{At: to, Key: key})
}

// SearchReminders notes that any key may have a reminder.
func (q *Queue) SearchReminders() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.schedule.leave(0, "")
}

// The caller of each function below holds the queue's mutex.

// takeReminders returns a few of those that are due, so that a backlog starves no request. next is when there is more
// to do, if the end of no item will come first.
func (q *Queue) takeReminders(now int64) (due []*Item, next int64) {
	for q.reminding < maxAtOnce {
		d, ok := q.schedule.takeDue(now)
		if !ok {
			if !q.schedule.scanning && q.schedule.scanAt <= now {
				q.scanReminders()
			}
			return due, q.schedule.next()
		}
		q.reminding++
		due = append(due, &Item{Key: d.Key})
	}
	return due, records.Never
}

// reminderEnded keeps the key in the schedule if its turn has changed nothing, and so no NoteDue has come.
func (q *Queue) reminderEnded(item *Item, outcome Outcome) {
	q.reminding--
	switch outcome {
	case Unreadable:
		q.schedule.insert(records.Due{At: time.Now().Add(AfterFailure.Longest).UnixMicro(), Key: item.Key})
	case Skipped, StoreFailed:
		q.schedule.insert(records.Due{At: time.Now().UnixMicro(), Key: item.Key})
	default:
	}
}

func (q *Queue) scanReminders() {
	s := &q.schedule
	s.scanning = true
	s.scanFrom = s.scanAt
	s.scanAt = records.Never
	rest := q.shard.All(storage.Due)
	rest.AfterID, rest.Limit = s.after, maxSoon+1
	q.list(rest, func(keys []storage.Key, ok bool) {
		s.scanning = false
		if ok {
			s.scanned(rest.AfterID, keys)
		} else {
			s.leave(0, rest.AfterID)
		}
	})
}

// add notes an entry of the index.
func (s *schedule) add(d records.Due) {
	switch {
	case d.At == records.Never:
	case len(s.soon) < maxSoon && d.At <= time.Now().Add(lookAhead).UnixMicro():
		s.insert(d)
	default:
		s.leave(d.At, records.Due{At: d.At}.ID())
	}
}

func (s *schedule) insert(d records.Due) {
	if at, found := slices.BinarySearchFunc(s.soon, d, records.Due.Compare); !found {
		s.soon = slices.Insert(s.soon, at, d)
	}
}

func (s *schedule) remove(d records.Due) {
	if at, found := slices.BinarySearchFunc(s.soon, d, records.Due.Compare); found {
		s.soon = slices.Delete(s.soon, at, at+1)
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

// takeDue removes the first entry if it is due, and no older one may be waiting in the store.
func (s *schedule) takeDue(now int64) (d records.Due, ok bool) {
	if len(s.soon) == 0 || s.soon[0].At > min(now, s.unreadFrom()) {
		return d, false
	}
	d = s.soon[0]
	s.soon = s.soon[1:]
	if len(s.soon) == 0 {
		s.soon = nil
	}
	return d, true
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
		s.insert(d)
		after = key.ID
	}
}
