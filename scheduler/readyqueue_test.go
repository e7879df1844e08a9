package scheduler

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vertigo/vertigo/internal/executor"
)

// tinyQueue has four slots, and positions that are about to wrap.
func tinyQueue() *readyQueue {
	const start = math.MaxUint32 - 2
	q := &readyQueue{slots: make([]*executor.Mailbox, 4)}
	q.front.Store(packFront(start, start))
	q.tail.Store(start)
	return q
}

// A theft is two steps, so the loop's pushes and pops also come in the middle of one.
func TestAReadyQueueInEveryOrderOfSevenSteps(t *testing.T) {
	const kinds, length = 5, 7
	boxes := make([]executor.Mailbox, 2*length)
	for order := range int(math.Pow(kinds, length)) {
		var (
			q                = tinyQueue()
			waiting, claimed []*executor.Mailbox
			from             uint32
			pushed, held     int // held slots are not free until the theft is over
		)
		push := func() {
			box := &boxes[pushed]
			pushed++
			if q.push(box) != (len(waiting)+held < 4) {
				t.Fatalf("order %d: a push with %d waiting and %d held", order, len(waiting), held)
			} else if len(waiting)+held < 4 {
				waiting = append(waiting, box)
			}
		}
		for step, rest := 0, order; step < length; step, rest = step+1, rest/kinds {
			switch kind := rest % kinds; {
			case kind == 0:
				push()
				push()
			case kind == 1 && len(waiting) == 0:
				if q.pop() != nil {
					t.Fatalf("order %d: an empty queue had a mailbox", order)
				}
			case kind == 1:
				if q.pop() != waiting[0] {
					t.Fatalf("order %d: pop did not give the oldest", order)
				}
				waiting = waiting[1:]
				if held > 0 {
					held++
				}
			case kind < 4:
				want := map[bool]int{true: len(waiting), false: (len(waiting) + 1) / 2}[kind == 2]
				if held > 0 {
					want = 0
				}
				at, count := q.claim(kind == 2)
				if int(count) != want {
					t.Fatalf("order %d: a thief claimed %d, not %d", order, count, want)
				} else if want > 0 {
					from, claimed, waiting, held = at, waiting[:want], waiting[want:], want
				}
			case held > 0:
				var stolen executor.MailboxList
				q.copyOut(&stolen, from, uint32(len(claimed)))
				for _, want := range claimed {
					if stolen.Pop() != want {
						t.Fatalf("order %d: a thief got what it had not claimed", order)
					}
				}
				held = 0
			}
		}
	}
}

func TestEachMailboxLeavesAReadyQueueOnceWhileThievesRace(t *testing.T) {
	q, boxes := tinyQueue(), make([]executor.Mailbox, 20_000)
	var (
		over    atomic.Bool
		thieves sync.WaitGroup
		taken   [3]executor.MailboxList
	)
	for i := range 2 {
		thieves.Go(func() {
			for ; !over.Load(); runtime.Gosched() {
				q.steal(&taken[i], i == 0)
			}
		})
	}
	pop := func() {
		if box := q.pop(); box != nil {
			taken[2].Push(box)
		}
	}
	for i := range boxes {
		for !q.push(&boxes[i]) {
			pop()
			runtime.Gosched()
		}
	}
	for !q.empty() {
		pop()
	}
	over.Store(true)
	thieves.Wait()
	seen, count := map[*executor.Mailbox]bool{}, 0
	for i := range taken {
		for ; taken[i].Len() > 0; count++ {
			seen[taken[i].Pop()] = true
		}
	}
	if count != len(boxes) || len(seen) != len(boxes) {
		t.Errorf("of %d mailboxes, %d came out, and %d were distinct", len(boxes), count, len(seen))
	}
}
