package main

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/test/consistency/chores"
)

const (
	// maxWaitingChores keeps the backlog to what the last runtime can soon finish, and within an entity's reminders.
	maxWaitingChores = 500
	ordersPerLook    = 32
)

var choreEvents = map[chores.Sort]event{
	chores.Burst: hotSend, chores.Slow: slowTurn, chores.Flaky: flakySend, chores.Doomed: parkedSend, chores.Reminder: burstReminder,
}

// orders are those of chores. They belong to one sender at a time, and pass from round to round.
type orders struct {
	placed  int
	ordered map[chores.Sort]int64
	pending *chores.Order // it may have committed, so it is placed again under its ID
}

// draw begins with one order of each sort, so that even a short soak on a slow machine meets them all.
func (o *orders) draw(random *rand.Rand) chores.Order {
	for {
		order := chores.RandomOrder(random)
		if len(o.ordered) == len(choreEvents) || o.ordered[order.Sort] == 0 {
			return order
		}
	}
}

func (o *orders) placePending(ctx context.Context) error {
	if o.pending == nil {
		return nil
	}
	err := o.pending.Place(ctx, entity.ID(strconv.Itoa(o.placed)))
	if err != nil {
		return err
	}
	if o.ordered == nil {
		o.ordered = map[chores.Sort]int64{}
	}
	o.ordered[o.pending.Sort] += o.pending.Count
	o.placed++
	o.pending = nil
	return nil
}

// orderChores keeps a backlog of stored work, which each close leaves to the next runtime.
func (r *round) orderChores(random *rand.Rand, _ *ticket) {
	o := &r.stored.orders
	if o.pending == nil {
		if o.placed%ordersPerLook == ordersPerLook-1 && !r.hasRoomForChores() {
			return
		}
		o.pending = new(o.draw(random))
	}
	order := *o.pending
	err := o.placePending(r.ctx)
	r.fault(unlessClosing(r.closing, err))
	if err == nil {
		r.events[choreEvents[order.Sort]].Add(order.Count)
	}
}

func (r *round) hasRoomForChores() bool {
	time.Sleep(50 * time.Millisecond) // the books list every parked send
	books, err := chores.ReadBooks(r.ctx)
	r.fault(unlessClosing(r.closing, err))
	return err == nil && books.Waiting() < maxWaitingChores
}

// audit waits until every chore has been done once, or parked.
func (o *orders) audit(ctx context.Context) error {
	err := o.placePending(ctx)
	if err != nil {
		return err
	}
	for end := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		books, err := chores.ReadBooks(ctx)
		if err != nil {
			return err
		}
		err = books.Check(o.ordered)
		if err == nil || time.Now().After(end) {
			return err
		}
	}
}
