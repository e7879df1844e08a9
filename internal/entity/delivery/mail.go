package delivery

import (
	"maps"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// searchPage is how many sends a search lists at once.
	searchPage = 64
	// maxEmpty is how many inboxes that are known to be empty a shard keeps while it has overflowed.
	maxEmpty = 64
)

// mail is what a queue knows of its inboxes. A key with a stored send has an inbox here, unless the shard has overflowed
// or its kind is in doubt. Either leads to a search, which gives each such key one in turn. So no send is forgotten.
type mail struct {
	inboxes map[string]*inbox
	ready   container.List[*inbox] // wait for a slot, in turn
	urgent  container.List[*inbox] // have one, or need none
	empty   container.List[*inbox] // spare their keys' calls a listing
	empties int
	passed  container.FIFO[*Waiter]

	// listedUpTo is the time of the latest stamp that has been listed. A send that is no later may have had its turn.
	listedUpTo uint64

	overflowed  bool          // some keys' sends are only in the store
	search      bool          // is due, from the start
	searchAfter timer.Instant // but not before then
	after       string        // the key at which a search goes on, or empty
	searching   bool
	found       int // inboxes that the search has made, and that have yet to start
}

// Hand gives the queue a send that this node has just committed, and that no other owner can have delivered.
func (q *Queue) Hand(key, id string, m *storev1.Message) {
	l := q.lineFor(key, records.SenderOf(id))
	if l == nil {
		return
	}
	if l.inbox.sends[id] == nil && !l.keep(id, m) {
		l.markUnread()
	}
	l.review()
}

// HandLate is Hand for another node's send, which this one may have found by itself in the meantime.
func (q *Queue) HandLate(key, id string, m *storev1.Message) {
	if records.TimeOf(id) > q.mail.listedUpTo {
		q.Hand(key, id, m)
	} else if in := q.mail.inboxes[key]; in == nil || in.sends[id] == nil {
		q.Note(key, records.SenderOf(id))
	}
}

// Note has a sender's sends to a key read from the store.
func (q *Queue) Note(key, sender string) {
	if l := q.lineFor(key, sender); l != nil {
		l.markUnread()
		l.review()
	}
}

// Resolved follows the commit of a Retry or a Drop of a send, which ends its sender's pause.
func (q *Queue) Resolved(key, id string) {
	l := q.lineFor(key, records.SenderOf(id))
	if l == nil {
		return
	}
	l.endHold()
	l.failing = false
	if l.inbox.sends[id] == nil {
		l.add(id)
	}
	l.review()
}

// Forget drops what memory has of a key's sends, since those stamped by then have been removed from the store. No Waiter
// of the key is left.
func (q *Queue) Forget(key string, upTo uint64) {
	q.mail.listedUpTo = max(q.mail.listedUpTo, upTo)
	if in := q.mail.inboxes[key]; in != nil {
		q.removeInbox(in)
		q.Overflow()
	}
}

// Overflow notes that any key may have sends that the queue has not been given.
func (q *Queue) Overflow() {
	q.mail.overflowed = true
	q.Search()
}

// Search has the queue look for such sends, though there is no reason to think that it will find any.
func (q *Queue) Search() {
	q.mail.search = true
	q.mail.searchAfter = 0
}

// isComplete reports whether each key with a stored send has an inbox.
func (q *Queue) isComplete() bool {
	_, inDoubt := q.kind.Doubts()
	return !q.mail.overflowed && !inDoubt
}

// lineFor returns a line that the caller goes on to review. If there is no room for it, it leaves the sender's sends
// to a search or a sweep, and returns nil.
func (q *Queue) lineFor(key, sender string) *line {
	in := q.mail.inboxes[key]
	isFresh := q.fresh < maxFresh && (in == nil || len(in.lines) == 0 && in.slot == nil)
	switch crowded := !isFresh && q.kind.isCrowded(); {
	case in == nil && crowded:
		q.Overflow()
		return nil
	case in == nil:
		in = q.newInbox(key)
	case crowded && in.lines[sender] == nil:
		in.distrust()
		in.review()
		return nil
	}
	if isFresh {
		in.slot = take(&q.fresh)
	}
	return in.touch(sender)
}

func (q *Queue) newInbox(key string) *inbox {
	in := &inbox{queue: q, key: strings.Clone(key), batch: firstBatch} // the caller's key may be part of something large
	if doubts, inDoubt := q.kind.Doubts(); !inDoubt && !q.mail.overflowed {
		in.trustedAt = doubts
	}
	if q.mail.inboxes == nil {
		q.mail.inboxes = map[string]*inbox{}
	}
	q.mail.inboxes[in.key] = in
	q.kind.inboxes.Add(1)
	return in
}

// removeInbox forgets all of it but the sends that have been offered, which end as usual.
func (q *Queue) removeInbox(in *inbox) {
	in.removed = true
	in.moveTo(nil)
	in.noteStarted()
	free(&in.slot)
	for _, l := range in.lines {
		l.endHold()
		l.dropFrom(0)
	}
	q.kind.entries.Add(-int64(len(in.lines)))
	q.kind.inboxes.Add(-1)
	delete(q.mail.inboxes, in.key)
}

// retire takes an inbox that has no send. It is kept if that saves reading it for each call.
func (q *Queue) retire(in *inbox) {
	m := &q.mail
	if !m.overflowed || !in.isTrusted() {
		q.removeInbox(in)
		return
	}
	in.moveTo(&m.empty)
	if m.empties > maxEmpty {
		q.removeInbox(m.empty.First())
	}
}

// evictHeld leaves to a later search an inbox whose senders all wait.
func (q *Queue) evictHeld(in *inbox) {
	m := &q.mail
	q.removeInbox(in)
	m.overflowed = true
	if !m.search {
		m.search = true
		m.searchAfter = q.kind.Runtime.Now().Add(AfterFailure.Longest)
	}
}

func (q *Queue) forgetMail() {
	for _, in := range q.mail.inboxes {
		q.removeInbox(in)
	}
	q.mail.inboxes = nil
}

// sortedInboxes returns them in an order that is the same from one run to the next.
func (q *Queue) sortedInboxes() []*inbox {
	return slices.SortedFunc(maps.Values(q.mail.inboxes), func(a, b *inbox) int { return strings.Compare(a.key, b.key) })
}

// stepUrgent and stepReady report whether there was an inbox to take further.

func (q *Queue) stepUrgent() bool {
	in := q.mail.urgent.First()
	switch {
	case in == nil:
		return false
	case q.target.Delivers(in.waiters > 0) && (!in.faulted || !q.isPaused()):
		in.step()
	default:
		free(&in.slot)
		in.moveTo(&q.mail.ready)
	}
	return true
}

func (q *Queue) stepReady() bool {
	in := q.mail.ready.First()
	if in == nil || q.starting == maxStarting {
		return false
	}
	in.slot = take(&q.starting)
	in.step()
	return true
}

// searchIfDue finds the next few keys that have mail, if there is room for them or the last few have started.
func (q *Queue) searchIfDue() {
	m := &q.mail
	if m.searching || !m.search && m.after == "" || m.found > 0 && !q.kind.hasRoomForInboxes() {
		return
	}
	if m.after == "" && m.searchAfter > q.kind.Runtime.Now() {
		q.wakeAt(m.searchAfter)
		return
	}
	m.searching = true
	m.search = m.search && m.after != "" // one that is under way has missed the keys before it
	rest := q.shard.All(storage.Inboxes)
	rest.AfterID = m.after
	rest.AfterItem = records.LastItem
	rest.Limit = min(searchPage, q.kind.page())
	q.list(rest, m.after == "" && m.overflowed, func(keys []storage.Key, err error) {
		m.searching = false
		if err == nil {
			q.searched(keys, len(keys) == rest.Limit)
		} else if m.after == "" {
			m.search = true
		}
	})
}

func (q *Queue) searched(keys []storage.Key, more bool) {
	m := &q.mail
	for _, key := range keys {
		in := m.inboxes[key.ID]
		if in == nil {
			in = q.newInbox(key.ID)
			in.trustedAt = 0
			in.found = true
			m.found++
		}
		in.sweep.wanted = true
		in.review()
	}
	if more {
		m.after = keys[len(keys)-1].ID
		return
	}
	m.after = ""
	m.overflowed = m.overflowed && m.search
	for !m.overflowed && !m.empty.Empty() {
		q.removeInbox(m.empty.First())
	}
}
