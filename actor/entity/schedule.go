package entity

import (
	"cmp"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// lookAhead is how soon a reminder must be due to be kept in memory.
	lookAhead = time.Minute
	// maxSoon is how many a shard reads at once, and keeps ahead of their time.
	maxSoon = 256
)

// dueEntry is an entity, and when its first reminder is due.
type dueEntry struct {
	at  int64
	key string
}

func (d dueEntry) compare(other dueEntry) int {
	return cmp.Or(cmp.Compare(d.at, other.at), cmp.Compare(d.key, other.key))
}

// schedule is what a shard knows of the store's index of reminders. Each entry there is in soon, or is having its
// turn, or is being read, or else comes after the ID in after and is not due before scanAt. An entry in soon may
// be out of date, which does no harm: the entity's own record decides, as the turn begins.
type schedule struct {
	soon     []dueEntry // in order
	after    string
	scanAt   int64
	scanning bool
}

// add notes an entry of the index.
func (s *schedule) add(d dueEntry) {
	switch {
	case d.at == never:
	case len(s.soon) < maxSoon && d.at <= time.Now().Add(lookAhead).UnixMicro():
		s.insert(d)
	default:
		s.leave(d.at, dueID(d.at))
	}
}

func (s *schedule) insert(d dueEntry) {
	if at, found := slices.BinarySearchFunc(s.soon, d, dueEntry.compare); !found {
		s.soon = slices.Insert(s.soon, at, d)
	}
}

func (s *schedule) remove(d dueEntry) {
	if at, found := slices.BinarySearchFunc(s.soon, d, dueEntry.compare); found {
		s.soon = slices.Delete(s.soon, at, at+1)
	}
}

// leave notes that entries which are due from at on, and come after that ID, are only in the store.
func (s *schedule) leave(at int64, after string) {
	if s.scanAt == never || after < s.after {
		s.after = after
	}
	s.scanAt = min(s.scanAt, at)
}

// takeDue removes the first entry if it is due.
func (s *schedule) takeDue(now int64) (d dueEntry, ok bool) {
	if len(s.soon) == 0 || s.soon[0].at > now {
		return d, false
	}
	if d, s.soon = s.soon[0], s.soon[1:]; len(s.soon) == 0 {
		s.soon = nil
	}
	return d, true
}

// next returns when there is next something to do.
func (s *schedule) next() int64 {
	at := int64(never)
	if !s.scanning {
		at = s.scanAt
	}
	if len(s.soon) > 0 {
		at = min(at, s.soon[0].at)
	}
	return at
}

// scanned takes in the keys that follow after in the index, of which there are up to one more than maxSoon.
func (s *schedule) scanned(after string, keys []storage.Key) {
	now := time.Now()
	for i, key := range keys {
		d := parseDue(key.ID)
		if i == maxSoon || d.at > now.Add(lookAhead).UnixMicro() || d.at > now.UnixMicro() && len(s.soon) >= maxSoon {
			s.leave(d.at, after)
			return
		}
		s.insert(d)
		after = key.ID
	}
}

// The caller of the shard's methods below holds its mutex.

func (s *shard) rescanReminders() { s.schedule.leave(0, "") }

// pumpReminders begins the turns of those that are due, a few at a time, so that a backlog starves no request.
// It returns when it has more to do, if no turn's end will call it.
func (s *shard) pumpReminders(now int64) int64 {
	for s.reminding < maxDeliveries {
		d, ok := s.schedule.takeDue(now)
		if !ok {
			if !s.schedule.scanning && s.schedule.scanAt <= now {
				s.scanReminders()
			}
			return s.schedule.next()
		}
		s.reminding++
		s.advance(s.push(s.entities[d.key], &call{op: opRemind, to: noTarget, key: d.key, shard: s, stored: new(delivery)}))
	}
	return never
}

func (s *shard) scanReminders() {
	after := s.schedule.after
	s.schedule.scanning, s.schedule.scanAt = true, never
	s.scan(storage.Range{Partition: s.partition(storage.Due), AfterID: after, Limit: maxSoon + 1}, func(keys []storage.Key, ok bool) {
		s.schedule.scanning = false
		if ok {
			s.schedule.scanned(after, keys)
		} else {
			s.schedule.leave(0, after)
		}
	})
}
