package delivery

import (
	"errors"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// An inbox lists the IDs of its sends a page at a time, and each page from the start of some sender's. A page is of one
// instant, so it has each send that was committed before one that it has.

// sweep goes through all of an inbox's senders, and leaves it trusted. It takes only a page of each, so that a long
// line holds up no other.
type sweep struct {
	wanted bool
	after  string // the item at which one goes on, or empty
	doubts uint64 // how many its kind had had as the last began, or zero if that will not do
}

// listing is the reading of one page.
type listing struct {
	number uint32
	line   *line // that it is for, or nil if it is part of a sweep
	within storage.Range
}

func (in *inbox) mayList() bool {
	switch {
	case in.listing:
		return false
	case in.unread.Empty() && !in.sweep.wanted && in.sweep.after == "":
		return false
	case in.sweep.after != "" && in.unread.Empty():
		return !in.hasSend() || !in.queue.kind.isCrowded()
	}
	return !in.mustMakeWay()
}

// beginListing lets the sweep and the unread lines take turns, but begins with the sweep, which may cover them all.
func (in *inbox) beginListing() {
	q := in.queue
	in.listing = true
	in.listings++
	page := listing{number: in.listings, within: q.shard.At(in.key).All(storage.Inboxes)}
	page.within.AfterID = in.key
	page.within.Limit = q.kind.page()
	switch {
	case in.sweep.wanted && in.sweep.after == "":
		in.sweep = sweep{doubts: q.kind.doubts.Load()}
	case in.sweep.after != "" && (in.unread.Empty() || in.listings%2 == 0):
		page.within.AfterItem = in.sweep.after
	default:
		page.line = in.unread.First()
		page.within.AfterItem = page.line.sender
		page.within.Limit += page.line.open // which may still be there
	}
	q.list(page.within, true, func(keys []storage.Key, err error) {
		in.listing = false
		switch {
		case in.removed:
		case err != nil:
			in.listingFailed(page, err)
		default:
			in.listed(page, keys)
		}
		in.review()
	})
}

func (in *inbox) listingFailed(page listing, err error) {
	in.faulted = true
	if page.line == nil && in.sweep.after == "" {
		in.sweep.wanted = true
	}
	switch {
	case errors.Is(err, storage.ErrDamaged): // its sends are as good as stuck
		in.eachLine((*line).passAll)
	case errors.Is(err, errUnreadable): // a request would otherwise time out, and not say why
		in.eachLine(func(l *line) { l.failUnlisted(err) })
	}
}

func (in *inbox) listed(page listing, keys []storage.Key) {
	isFull := len(keys) == page.within.Limit
	var lines []*line
	var last *line // of which the page may have only a part
	for _, key := range keys {
		if sender := records.SenderOf(key.Item); last == nil || last.sender != sender {
			last = in.line(sender)
			lines = append(lines, last)
		}
		last.addListed(key.Item)
	}
	if isFull {
		last.markUnread()
	}
	switch {
	case page.line != nil:
		lines = append(lines, page.line)
	case isFull:
		in.sweep.after = last.sender + records.LastItem
	default:
		in.sweep.after = ""
		in.trustedAt = in.sweep.doubts
	}
	if !isFull && page.within.AfterItem == "" {
		lines = slices.AppendSeq(lines, in.unread.All())
	}
	slices.SortStableFunc(lines, func(a, b *line) int { return strings.Compare(a.firstStamp(), b.firstStamp()) })
	for _, l := range lines {
		if !isFull || l != last {
			l.covered = page.number
		}
		l.place()
	}
}

func (l *line) addListed(id string) {
	m := &l.inbox.queue.mail
	m.listedUpTo = max(m.listedUpTo, records.TimeOf(id))
	switch {
	case l.inbox.sends[id] != nil:
	case l.isWaiting():
		l.markUnread()
	default:
		l.add(id)
	}
}

func (l *line) firstStamp() string {
	if len(l.sends) == 0 {
		return ""
	}
	return records.StampOf(l.sends[0].ID)
}
