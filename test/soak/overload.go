package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/scheduler"
)

// A burst is more than either consumer can do before the next, and more than the pool may queue.
const (
	burst          = 16
	burstEvery     = 10 * time.Millisecond
	slowWork       = 2 * time.Millisecond
	poolQueueLimit = 4
)

var (
	slow   = eventbus.NewAddress[*ticket, *ticket]("slow")
	pooled = eventbus.NewAddress[*ticket, *ticket]("pooled")
)

// bottleneck has a consumer that takes one request at a time, and one that gives each to a small pool.
type bottleneck struct{ counts *accounting }

func (b bottleneck) Start(ctx *vertigo.Context) error {
	pool, err := scheduler.OpenPool(ctx, "bottleneck", 1, scheduler.QueueLimit(poolQueueLimit))
	if err != nil {
		return err
	}
	_, slowErr := slow.Handle(ctx, func(handling context.Context, t *ticket) (*ticket, error) {
		b.counts.settle(t, handled)
		return t, vertigo.Sleep(handling, slowWork)
	}, eventbus.MaxInFlight(1))
	_, pooledErr := pooled.Handle(ctx, func(handling context.Context, t *ticket) (*ticket, error) {
		b.counts.settle(t, handled)
		call := follow(b.counts, ctx, blockingCall, future.BlockingUnordered(handling, func(context.Context) (*ticket, error) {
			time.Sleep(slowWork)
			return t, nil
		}, future.OnPool(pool)))
		if queued := pool.Stats().Queued; queued > poolQueueLimit {
			b.counts.fault(fmt.Errorf("%d calls wait for a pool with a limit of %d", queued, poolQueueLimit))
		}
		return call.Await(handling)
	})
	return errors.Join(slowErr, pooledErr)
}

// overload is an open loop: it makes its requests however many are unanswered.
func (r *round) overload(random *rand.Rand, _ *ticket) {
	time.Sleep(burstEvery)
	to := []eventbus.Address[*ticket, *ticket]{slow, pooled}[random.IntN(2)]
	for range burst {
		r.traffic.Go(func() {
			err := r.request(to, &ticket{hasty: true}, eventbus.Timeout(5*burstEvery))
			if failure, ok := errors.AsType[*eventbus.Error](err); ok && !failure.Delivered && errors.Is(err, eventbus.ErrTimeout) {
				r.events[shed].Add(1)
			} else if errors.Is(err, scheduler.ErrQueueFull) {
				r.events[poolRefused].Add(1)
			} else if !errors.Is(err, context.DeadlineExceeded) { // a timeout, or a call that the pool shed
				r.fault(unlessClosing(r.closing, err))
			}
		})
	}
}
