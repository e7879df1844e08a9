package scheduler

import "github.com/vertigo/vertigo/internal/executor"

// crowded is how many pinned mailboxes must wait before they are no longer served strictly in turn.
const crowded = 8

// pinnedQueue is the ready mailboxes that keep to one loop, which owns it.
//
// When it is crowded, the only mailbox that a slice sends to follows at once, for the rest of that slice's tasks. A
// message that is passed along then catches up with others, and they share the cost of each mailbox's cache misses.
// Those that wait lose nothing by it, since a turn may last for a whole slice in any case.
type pinnedQueue struct {
	waiting   executor.MailboxList
	follower  *executor.Mailbox
	several   bool   // the running slice has sent to more than one
	turnBegan uint64 // the lane's count of tasks when the loop last took a mailbox in its turn
}

// pushSentTo queues a mailbox that the running task has made ready.
func (q *pinnedQueue) pushSentTo(box *executor.Mailbox) {
	switch {
	case q.follower != nil:
		q.waiting.Push(q.follower)
		q.waiting.Push(box)
		q.follower, q.several = nil, true
	case q.several || q.waiting.Len() < crowded:
		q.waiting.Push(box)
	default:
		q.follower = box
	}
}

// endSlice returns the mailbox that is to follow, or nil. It is given the lane's count of tasks.
func (q *pinnedQueue) endSlice(ran uint64, finished bool) *executor.Mailbox {
	box := q.follower
	q.several = false
	if box != nil {
		q.follower = nil
		if finished && ran-q.turnBegan < loopSlice {
			return box
		}
		q.waiting.Push(box)
	}
	q.turnBegan = ran
	return nil
}
