package scheduler

import (
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/executor"
)

// readyQueue is one loop's ready mailboxes, in a ring that others can steal from. Three positions, which only
// ever grow, divide it:
//
//	copying <= head <= tail
//
// From head to tail are the mailboxes that wait. From copying to head are those that a thief has claimed and is
// still copying out; the two are equal while there is no thief, and there is one at a time.
//
// Only the loop moves tail, after it has filled the slot. The loop and thieves move head, by compare-and-swap,
// so each mailbox is claimed by exactly one. The loop fills no slot again until copying has passed it.
type readyQueue struct {
	front atomic.Uint64 // copying in the high half and head in the low, so that they change together
	tail  atomic.Uint32
	slots []*executor.Mailbox // its length is a power of two
}

func packFront(copying, head uint32) uint64 { return uint64(copying)<<32 | uint64(head) }

func (q *readyQueue) loadFront() (copying, head uint32) {
	front := q.front.Load()
	return uint32(front >> 32), uint32(front)
}

func (q *readyQueue) slot(position uint32) **executor.Mailbox {
	return &q.slots[position&uint32(len(q.slots)-1)]
}

// peek returns head, and whether any mailbox waits. Anyone may call it.
func (q *readyQueue) peek() (head uint32, waiting bool) {
	_, head = q.loadFront()
	return head, head != q.tail.Load()
}

func (q *readyQueue) empty() bool {
	_, waiting := q.peek()
	return !waiting
}

// room returns how many mailboxes push will take. Only the loop calls it.
func (q *readyQueue) room() int {
	copying, _ := q.loadFront()
	return len(q.slots) - int(q.tail.Load()-copying)
}

// push reports false if the queue is full. Only the loop calls it.
func (q *readyQueue) push(box *executor.Mailbox) bool {
	if q.room() == 0 {
		return false
	}
	tail := q.tail.Load()
	*q.slot(tail) = box
	q.tail.Store(tail + 1)
	return true
}

// pop returns the oldest mailbox, or nil. Only the loop calls it.
func (q *readyQueue) pop() *executor.Mailbox {
	for {
		copying, head := q.loadFront()
		if head == q.tail.Load() {
			return nil
		}
		next := packFront(copying, head+1)
		if copying == head {
			next = packFront(head+1, head+1)
		}
		if q.front.CompareAndSwap(packFront(copying, head), next) {
			return q.take(head)
		}
	}
}

func (q *readyQueue) take(position uint32) (box *executor.Mailbox) {
	slot := q.slot(position)
	box, *slot = *slot, nil
	return box
}

// steal moves the older half of the mailboxes, rounded up, or else all of them. It gives way to another thief.
func (q *readyQueue) steal(into *executor.MailboxList, all bool) {
	if from, count := q.claim(all); count > 0 {
		q.copyOut(into, from, count)
	}
}

func (q *readyQueue) claim(all bool) (from, count uint32) {
	for {
		copying, head := q.loadFront()
		if count = q.tail.Load() - head; count == 0 || copying != head {
			return 0, 0
		}
		if !all {
			count -= count / 2
		}
		if q.front.CompareAndSwap(packFront(head, head), packFront(head, head+count)) {
			return head, count
		}
	}
}

func (q *readyQueue) copyOut(into *executor.MailboxList, from, count uint32) {
	for i := range count {
		into.Push(q.take(from + i))
	}
	for { // the loop may have popped meanwhile
		if copying, head := q.loadFront(); q.front.CompareAndSwap(packFront(copying, head), packFront(head, head)) {
			return
		}
	}
}
