package delivery

import (
	"maps"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/entity/room"
)

// healthyTurns is how many sends of other senders go before each retry of one that has failed.
const healthyTurns = 16

// inbox is what memory has of one key's stored sends, in a line for each sender. If it is trusted, a sender with no
// line has no send. Every change ends with review, which queues it if it has a step to take. So none is left waiting.
type inbox struct {
	queue   *Queue
	key     string
	removed bool
	found   bool // by a search, and has yet to start
	slot    *int // that it has taken, or nil
	list    *container.List[*inbox]
	link    container.Link[*inbox]

	lines             map[string]*line
	healthy, retrying container.List[*line] // have a send to offer, in turn
	unread            container.List[*line] // have none until the store has been listed
	sinceRetry        int
	held, waiters     int
	turnsWaiting      int // of those waiters, how many a turn waits for

	sends   map[string]*Item // of the lines, and those that have been offered and have not ended
	bytes   int64            // that those have of the kind's room
	open    int              // that have been offered and have not ended
	offered *Item            // whose turn has not returned, or nil
	// starting says that the turn of offered is its key's next, and has not begun.
	starting bool
	// interrupted says that a send has had no outcome. No other is offered until all that are open have ended.
	interrupted bool
	faulted     bool // the store has failed it since its last send ended well
	served      bool // a send has been offered

	trustedAt uint64 // the number of its kind's doubts at which it was trusted
	sweep     sweep
	listings  uint32 // that have begun
	listing   bool
	loading   bool
	needsRoom *room.Request // for a body that it has had to drop, or nil
	loaded    *line         // whose first send the last load was for
	batch     int           // how many bodies it reads at once
}

func (in *inbox) isTrusted() bool { return in.trustedAt == in.queue.kind.doubts.Load() }

// distrust notes that a sender with no line may have a send.
func (in *inbox) distrust() {
	in.trustedAt = 0
	in.sweep.doubts = 0
	in.sweep.wanted = true
}

// touch returns a sender's line, which is unread if the inbox may have missed a send.
func (in *inbox) touch(sender string) *line {
	l := in.line(sender)
	if !in.isTrusted() {
		l.markUnread()
		in.sweep.wanted = in.sweep.wanted || in.sweep.doubts != in.queue.kind.doubts.Load()
	}
	return l
}

func (in *inbox) line(sender string) *line {
	l := in.lines[sender]
	if l != nil {
		return l
	}
	if in.lines == nil {
		in.lines = map[string]*line{}
		in.sends = map[string]*Item{}
	}
	l = &line{inbox: in, sender: strings.Clone(sender)}
	in.lines[l.sender] = l
	in.queue.kind.entries.Add(1)
	return l
}

func (in *inbox) moveTo(list *container.List[*inbox]) {
	m := &in.queue.mail
	if in.list == list {
		return
	}
	if in.list != nil {
		in.list.Remove(&in.link)
	}
	if in.list == &m.empty {
		m.empties--
	}
	in.list = list
	if list != nil {
		list.Push(&in.link, in)
	}
	if list == &m.empty {
		m.empties++
	}
}

func (in *inbox) noteStarted() {
	if in.found {
		in.found = false
		in.queue.mail.found--
	}
}

func (in *inbox) hasSend() bool { return !in.healthy.Empty() || !in.retrying.Empty() }

func (in *inbox) mayOffer() bool {
	return in.hasSend() && in.offered == nil && !in.loading && !in.interrupted
}

// mustMakeWay reports whether the inbox is to leave memory once it has used up what it has listed.
func (in *inbox) mustMakeWay() bool {
	return in.served && in.waiters == 0 && in.held == 0 && in.sweep.after == "" && in.queue.kind.isCrowded()
}

// review queues the inbox if it has a step to take, and removes it if it is of no more use.
func (in *inbox) review() {
	q := in.queue
	if in.removed {
		return
	}
	if in.mayOffer() || in.mayList() {
		if in.slot != nil || in.waiters > 0 {
			in.moveTo(&q.mail.urgent)
		} else {
			in.moveTo(&q.mail.ready)
		}
		return
	}
	in.moveTo(nil)
	if in.listing || in.loading || in.starting {
		return
	}
	free(&in.slot)
	switch {
	case in.open > 0 || in.hasSend():
	case in.sweep.wanted || !in.unread.Empty(): // and it may not list, so it is making way
		q.removeInbox(in)
		q.Overflow()
	case len(in.lines) == 0:
		q.retire(in)
	case in.held > 0 && q.kind.holdsTooMany():
		q.evictHeld(in)
	}
}

// step begins what the inbox was queued for.
func (in *inbox) step() {
	in.moveTo(nil)
	in.noteStarted()
	if in.mayList() {
		in.beginListing()
	}
	if !in.mayOffer() {
		in.review()
		return
	}
	l := in.nextLine()
	if l.sends[0].Message == nil {
		in.beginLoad(l)
	} else {
		in.offer(l)
	}
}

// nextLine prefers the line that was loaded for, whose body may have more room than one that waits is allowed.
func (in *inbox) nextLine() *line {
	loaded := in.loaded
	in.loaded = nil
	switch {
	case loaded != nil && loaded.hasSend():
		return loaded
	case in.healthy.Empty(), !in.retrying.Empty() && in.sinceRetry >= healthyTurns:
		return in.retrying.First()
	}
	return in.healthy.First()
}

func (in *inbox) offer(l *line) {
	q, send := in.queue, l.sends[0]
	if l.failing || in.retrying.Empty() {
		in.sinceRetry = 0
	} else {
		in.sinceRetry++
	}
	send.Fresh = in.slot == &q.fresh
	send.Awaited = in.waiters > 0
	l.sends[0] = nil
	l.sends = l.sends[1:]
	l.open++
	in.open++
	in.offered = send
	in.starting = true
	in.served = true
	l.moveTo(nil) // so that it goes behind the others
	l.review()
	if !q.target.Offer(send) {
		q.Begun(send)
	}
}

// returned sees that the line's later sends wait if this one stays in the store.
func (in *inbox) returned(send *Item, outcome Outcome) {
	l := send.line
	if in.offered == send {
		in.offered = nil
		in.starting = false
		free(&in.slot)
	}
	switch outcome {
	case Done, Parked:
		l.failing = false
	case Failed, Unreadable:
		l.failed = send
	case Skipped, PutOff, StoreFailed:
		in.interrupted = true
	}
	l.review()
}

// ended puts a send that stays in the store back in its line. Its body is read anew, which shows whether it is still there.
func (in *inbox) ended(send *Item, outcome Outcome) {
	l, attempts := send.line, int(send.Message.GetAttempts())
	if in.offered == send {
		in.returned(send, outcome)
	}
	l.open--
	in.open--
	if l.failed == send {
		l.failed = nil
	}
	l.drop(send)
	if in.removed {
		return
	}
	if outcome != Done && outcome != Parked {
		l.add(send.ID)
	}
	switch outcome {
	case Failed:
		l.failing = true
		l.hold(AfterFailure.Pause(attempts + 1))
	case Unreadable:
		l.failing = true
		l.hold(AfterFailure.Longest)
	case PutOff:
		l.hold(afterPutOff.Pause(1))
	default:
	}
	in.faulted = outcome == StoreFailed || in.faulted && outcome == Skipped
	wasInterrupted := in.interrupted
	in.interrupted = (wasInterrupted || outcome.IsVoid()) && in.open > 0
	if wasInterrupted && !in.interrupted && in.waiters > 0 {
		in.eachLine((*line).review)
	}
	l.review()
}

func (in *inbox) endHolds() {
	if in.held > 0 {
		in.eachLine(func(l *line) {
			l.endHold()
			l.review()
		})
	}
}

// eachLine goes through them in an order that is the same from one run to the next.
func (in *inbox) eachLine(visit func(*line)) {
	for _, sender := range slices.Sorted(maps.Keys(in.lines)) {
		visit(in.lines[sender])
	}
}

// upcoming yields, in about the order of their turns, the first few sends of a line and of those that follow it.
func (in *inbox) upcoming(first *line, most int, yield func(*Item) bool) {
	lines := []*line{first}
	others := &in.healthy
	if first.failing {
		others = &in.retrying
	}
	for l := range others.All() {
		if len(lines) == most {
			break
		}
		if l != first {
			lines = append(lines, l)
		}
	}
	for place := range max(most/len(lines), 1) {
		for _, l := range lines {
			if place < len(l.sends) && !yield(l.sends[place]) {
				return
			}
		}
	}
}

// Upcoming returns some of the sends that are to follow one that has been offered: fewer, the more keys have mail.
func (q *Queue) Upcoming(send *Item, mostOfKind int) (sends []*Item) {
	most := min(mostOfKind/int(max(q.kind.inboxes.Load(), 1)), longestBatch)
	if send.IsReminder() || most == 0 {
		return nil
	}
	send.line.inbox.upcoming(send.line, most, func(next *Item) bool {
		sends = append(sends, next)
		return true
	})
	return sends
}
