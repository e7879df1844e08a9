package delivery

import (
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/store/records"
)

// Waiter is a request that waits for its sender's earlier sends to its key.
type Waiter struct {
	line    *line  // nil once it has passed
	upTo    uint64 // the time of the latest stamp that it waits for
	listing uint32 // that must have covered the line
	ofTurn  bool
	pass    func(error) // nil once it has been cancelled
	err     error       // why the store could not say whether there are such sends
	link    container.Link[*Waiter]
}

// HasPassed reports whether the request may go on, though Pump may not have said so yet.
func (w *Waiter) HasPassed() bool { return w.line == nil && w.err == nil }

// MayHaveMail reports false if Await would return nil for that key, whoever the sender. It is quick.
func (q *Queue) MayHaveMail(key string) bool {
	if in := q.mail.inboxes[key]; in != nil {
		return len(in.lines) > 0 || !in.isTrusted()
	}
	return !q.isComplete()
}

// Await returns nil if the turn of each of a sender's sends to a key, up to a stamp of that time, has returned, or if
// they are stuck. Otherwise Pump calls pass once that is so, or with an error if the inbox cannot be read. If the commit
// of such a turn then fails, the caller asks again.
// ofTurn says that a turn waits for the request. It may have the room that those sends need, so they do without.
func (q *Queue) Await(key, sender string, upTo uint64, ofTurn bool, pass func(error)) *Waiter {
	in := q.mail.inboxes[key]
	if in == nil {
		in = q.newInbox(key)
	} else if in.isTrusted() && in.lines[sender] == nil {
		return nil
	}
	l := in.touch(sender)
	defer l.review()
	w := &Waiter{line: l, upTo: upTo, listing: l.wanted, ofTurn: ofTurn, pass: pass}
	if !l.holdsUp(w) {
		return nil
	}
	l.waiters.Push(&w.link, w)
	in.waiters++
	if ofTurn {
		in.turnsWaiting++
		in.needsRoom.Force()
	}
	return w
}

// Cancel ends a wait, whose pass is then not called.
func (q *Queue) Cancel(w *Waiter) {
	w.pass = nil
	if l := w.line; l != nil {
		l.removeWaiter(w)
		l.review()
	}
}

// wakeWaiter reports whether there was one that had passed.
func (q *Queue) wakeWaiter() bool {
	if q.mail.passed.Len() == 0 {
		return false
	}
	if w := q.mail.passed.Pop(); w.pass != nil {
		w.pass(w.err)
	}
	return true
}

func (l *line) holdsUp(w *Waiter) bool {
	in := l.inbox
	switch {
	case l.failing || l.failed != nil:
		return false
	case in.interrupted: // the sends that are open are coming back
		return true
	case in.offered != nil && in.offered.line == l && records.TimeOf(in.offered.ID) <= w.upTo:
		return true
	case len(l.sends) > 0:
		return records.TimeOf(l.sends[0].ID) <= w.upTo
	}
	return l.covered < w.listing
}

func (l *line) passWaiters() {
	for w := l.waiters.First(); w != nil && !l.holdsUp(w); w = l.waiters.First() {
		l.removeWaiter(w)
		l.inbox.queue.mail.passed.Push(w)
	}
}

func (l *line) passAll() {
	for w := range l.waiters.All() {
		l.removeWaiter(w)
		l.inbox.queue.mail.passed.Push(w)
	}
}

// failUnlisted ends the waits that need a listing.
func (l *line) failUnlisted(err error) {
	for w := range l.waiters.All() {
		if l.covered < w.listing {
			w.err = err
			l.removeWaiter(w)
			l.inbox.queue.mail.passed.Push(w)
		}
	}
}

func (l *line) removeWaiter(w *Waiter) {
	w.line = nil
	l.waiters.Remove(&w.link)
	l.inbox.waiters--
	if w.ofTurn {
		l.inbox.turnsWaiting--
	}
}
