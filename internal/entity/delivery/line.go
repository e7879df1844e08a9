package delivery

import (
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

// line is one sender's sends to one key. The store has no send of the sender's that was committed before one of
// these and is not among them, and has none after them either unless the line is unread.
//
// A send that came by its ID alone may have left the store since. Its body is read only once it is in the line, and so
// after any earlier turn of it has committed. So that read finds out, and no send is offered twice.
type line struct {
	inbox  *inbox
	sender string
	sends  []*Item // that have yet to be offered, by stamp
	open   int     // that have been, and have not ended
	list   *container.List[*line]
	link   container.Link[*line]

	// It is unread until the inbox's listing with the number wanted, or a later one, has covered it.
	wanted, covered uint32

	failed  *Item // whose failure is on its way to the store, or nil
	failing bool  // its first send has failed
	pause   *hold // nil unless it is held
	waiters container.List[*Waiter]
}

// hold is a line's pause before it tries again.
type hold struct {
	line  *line
	timer timer.Entry
}

func (l *line) isUnread() bool { return l.covered < l.wanted }

func (l *line) markUnread() { l.wanted = l.inbox.listings + 1 }

func (l *line) isWaiting() bool { return l.failed != nil || l.pause != nil }

func (l *line) hasSend() bool { return len(l.sends) > 0 && !l.isWaiting() }

// keep adds a send with its body, and reports false if it has to be read back instead.
func (l *line) keep(id string, m *storev1.Message) bool {
	in, size := l.inbox, sizeOf(m)
	kind, quarters := in.queue.kind, int64(forKeeping)
	if in.slot == &in.queue.fresh && len(in.sends) == 0 {
		quarters = forFresh
	}
	isOverShare := len(l.sends) > 0 && in.bytes+size > kind.inboxBytes()
	if l.isUnread() || l.isWaiting() || isOverShare || in.mustMakeWay() || !tryTake(kind.gateFor(size), size, quarters) {
		return false
	}
	send := l.add(id)
	send.Message = m
	in.count(send, size)
	return true
}

// add puts a send that the inbox lacks in its place.
func (l *line) add(id string) *Item {
	in := l.inbox
	send := &Item{Key: in.key, ID: id, line: l}
	at := len(l.sends)
	if at > 0 && l.sends[at-1].ID > id {
		at, _ = slices.BinarySearchFunc(l.sends, id, func(other *Item, id string) int { return strings.Compare(other.ID, id) })
	}
	l.sends = slices.Insert(l.sends, at, send)
	in.sends[id] = send
	in.queue.kind.entries.Add(1)
	return send
}

// drop forgets a send that has left sends, and gives up its room.
func (l *line) drop(send *Item) {
	in := l.inbox
	delete(in.sends, send.ID)
	in.queue.kind.entries.Add(-1)
	in.queue.kind.gateFor(send.bytes).Give(send.bytes)
	in.bytes -= send.bytes
	send.bytes = 0
}

// dropFrom leaves to the store all but the first so many sends.
func (l *line) dropFrom(place int) {
	if len(l.sends) <= place {
		return
	}
	for _, send := range l.sends[place:] {
		l.drop(send)
	}
	l.sends = slices.Clone(l.sends[:place])
	l.markUnread()
}

// hold keeps only the ID of the send that is to be tried again, since there may be a great many such lines.
func (l *line) hold(d time.Duration) {
	kind := l.inbox.queue.kind
	l.endHold()
	l.dropFrom(1)
	l.pause = &hold{line: l}
	l.inbox.held++
	kind.held.Add(1)
	kind.Timers.Set(&l.pause.timer, kind.Runtime.Now().Add(d), l.pause)
}

func (l *line) endHold() {
	if l.pause == nil {
		return
	}
	kind := l.inbox.queue.kind
	kind.Timers.Clear(&l.pause.timer)
	l.pause = nil
	l.inbox.held--
	kind.held.Add(-1)
}

func (h *hold) OnTimer(closed error) {
	if closed != nil {
		return
	}
	l := h.line
	l.inbox.queue.target.Update(func() {
		if l.pause == h {
			l.endHold()
			l.review()
		}
	})
}

func (l *line) moveTo(list *container.List[*line]) {
	if l.list == list {
		return
	}
	if l.list != nil {
		l.list.Remove(&l.link)
	}
	l.list = list
	if list != nil {
		list.Push(&l.link, l)
	}
}

// review follows each change to the line, and includes that of its inbox.
func (l *line) review() {
	l.place()
	l.inbox.review()
}

// place lets the waiters go on that may, and puts the line in the list that it belongs in.
func (l *line) place() {
	in := l.inbox
	if in.removed || in.lines[l.sender] != l {
		return
	}
	l.passWaiters()
	switch {
	case l.isWaiting():
		l.moveTo(nil)
	case len(l.sends) > 0 && l.failing:
		l.moveTo(&in.retrying)
	case len(l.sends) > 0:
		l.moveTo(&in.healthy)
	case l.isUnread():
		l.moveTo(&in.unread)
	default:
		l.moveTo(nil)
		if l.open == 0 && l.waiters.Empty() {
			delete(in.lines, l.sender)
			in.queue.kind.entries.Add(-1)
		}
	}
}
