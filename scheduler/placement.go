package scheduler

import (
	"fmt"

	"github.com/vertigo/vertigo/internal/executor"
)

// Placement says whether an instance may move between event loops. See vertigo.WithPlacement.
// A deploy.LoopGroup is pinned under either.
type Placement uint8

const (
	// Balanced lets an instance move between its slices: to follow whoever sends to it, to share out work, or to
	// get away from a loop that is blocked. Its tasks still run one at a time, in order. Loops are added while others
	// are blocked, so a task that blocks holds up only its own instance.
	Balanced Placement = iota
	// Pinned deals each instance a loop in rotation, which it keeps for life.
	Pinned
)

// String names the placement.
func (p Placement) String() string {
	switch p {
	case Balanced:
		return "balanced"
	case Pinned:
		return "pinned"
	}
	return fmt.Sprintf("Placement(%d)", uint8(p))
}

// pinnedTo is a loop as the executor.Scheduler of the mailboxes that keep to it.
type pinnedTo loop

func (p *pinnedTo) Home() *executor.Lane { return &p.lane }

func (p *pinnedTo) Ready(box *executor.Mailbox, from *executor.Lane) {
	l := (*loop)(p)
	if from == &l.lane {
		l.takePinnedInbox() // the mailboxes there have waited longer
		l.pinned.pushSentTo(box)
		return
	}
	l.pinnedInbox.push(box)
	l.loops.wake(l)
}

// dealtTo is the executor.Scheduler of the balanced mailboxes that were dealt one loop. They run anywhere.
type dealtTo struct {
	loops *loops
	home  *executor.Lane
}

func (d *dealtTo) Home() *executor.Lane { return d.home }

// Ready puts the mailbox on its sender's loop, and wakes nobody unless the sender is slow to finish.
func (d *dealtTo) Ready(box *executor.Mailbox, from *executor.Lane) {
	var l *loop
	if from != nil {
		l, _ = from.Driver().(*loop)
	}
	if l == nil || l.loops != d.loops || l.added != nil && from.Slow() {
		d.loops.handOver(box)
		return
	}
	l.pushBalanced(box)
	d.loops.monitor.watch(l)
	if from.Slow() {
		d.loops.wakeOne()
	}
}

func (d *dealtTo) RunHere(box *executor.Mailbox) { d.loops.runHere(box) }
