package delivery

import (
	"strings"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// maxReady is how many of a shard's keys are listed as having mail. The store has the rest.
const maxReady = 256

// mail is what a queue knows of its inboxes. Each key with a stored send has an inbox that is ready, being read or
// held, or else a search of the store is due. So no send is forgotten. The queue's mutex guards it.
type mail struct {
	inboxes map[string]*inbox
	ready   container.FIFO[*inbox]
	reading int

	search    bool   // is due, from the start
	after     string // the key at which a search goes on, or empty
	searching bool
}

// NoteMail notes that a key has a stored send, from that sender if it is not empty.
func (q *Queue) NoteMail(key, sender string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	in := q.mail.inboxes[key]
	switch {
	case in == nil && q.mail.ready.Len() >= maxReady:
		q.mail.search = true
	case in == nil:
		q.inboxOf(key).wake()
	case in.held[sender] == 0:
		in.wake()
	}
}

// SearchMail notes that any key may have a stored send.
func (q *Queue) SearchMail() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.mail.search = true
}

// Unblock has a key's inbox read again, with the sends of a sender that was held.
func (q *Queue) Unblock(key, sender string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	in := q.inboxOf(key)
	delete(in.held, sender)
	in.wake()
}

// The caller of each method below holds the mutex.

func (q *Queue) inboxOf(key string) *inbox {
	if q.mail.inboxes == nil {
		q.mail.inboxes = map[string]*inbox{}
	}
	if q.mail.inboxes[key] == nil {
		key = strings.Clone(key) // the caller's may be part of something large
		q.mail.inboxes[key] = &inbox{queue: q, key: key}
	}
	return q.mail.inboxes[key]
}

func (q *Queue) removeInbox(in *inbox) {
	q.kind.Timers.Clear(&in.timer)
	delete(q.mail.inboxes, in.key)
	if len(q.mail.inboxes) == 0 {
		q.mail.inboxes = nil
	}
}

// forgetMail leaves the inboxes that are being read, whose readers will find that the epoch has changed.
func (q *Queue) forgetMail() {
	for _, in := range q.mail.inboxes {
		if !in.reading {
			q.removeInbox(in)
		}
	}
	q.mail.ready = container.FIFO[*inbox]{}
}

func (q *Queue) readInboxes(epoch uint64) {
	m := &q.mail
	for m.reading < maxAtOnce && m.ready.Len() > 0 {
		m.reading++
		m.ready.Pop().beginRead(epoch)
	}
	if m.ready.Len() == 0 && !m.searching && (m.search || m.after != "") {
		q.searchInboxes()
	}
}

// searchInboxes finds the next few keys that have mail.
func (q *Queue) searchInboxes() {
	m := &q.mail
	m.searching = true
	m.search = m.search && m.after != "" // one that is under way has missed the keys before it
	rest := q.shard.All(storage.Inboxes)
	rest.AfterID, rest.AfterItem, rest.Limit = m.after, records.LastItem, maxReady
	q.list(rest, func(keys []storage.Key, ok bool) {
		m.searching = false
		if !ok {
			m.search = true
			return
		}
		for _, key := range keys {
			if in := q.inboxOf(key.ID); in.held[records.SenderOf(key.Item)] == 0 {
				in.wake()
			}
		}
		m.after = ""
		if len(keys) == maxReady {
			m.after = keys[maxReady-1].ID
		}
	})
}
