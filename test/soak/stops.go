package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

const shortDrain = 5 * time.Millisecond

var (
	delay   = eventbus.NewAddress[time.Duration, bool]("delay")
	kept    = eventbus.NewAddress[time.Duration, bool]("kept")
	batched = eventbus.NewAddress[*ticket, *ticket]("batched")
)

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d)))
}

// follow enters a future's work in the ledger.
func follow[T any](counts *accounting, ctx *vertigo.Context, kind workKind, f *future.Future[T]) *future.Future[T] {
	end := counts.work.begin(ctx, kind)
	f.OnComplete(func(_ T, err error) { end(err) })
	return f
}

// timed returns a timer's function that enters each call in the ledger.
func timed(counts *accounting, ctx *vertigo.Context, call func() error) func() {
	return func() { counts.work.begin(ctx, timerCall)(call()) }
}

func blockFor(d time.Duration) func(context.Context) (bool, error) {
	return func(ctx context.Context) (bool, error) { return true, vertigo.Sleep(ctx, d) }
}

func startDelay(ctx *vertigo.Context) error {
	_, err := delay.Handle(ctx, func(handling context.Context, d time.Duration) (bool, error) { return blockFor(d)(handling) })
	return err
}

// starter keeps beginning work that no task awaits, some of which outlasts any drain.
type starter struct {
	counts *accounting
	seed   uint64
}

func (s starter) Start(ctx *vertigo.Context) error {
	const long = 300 * time.Millisecond
	index, _ := ctx.Instance()
	random := rand.New(rand.NewPCG(s.seed, uint64(index)))
	begin := []func(){
		func() { follow(s.counts, ctx, blockingCall, future.Blocking(ctx, blockFor(upTo(random, long/30)))) },
		func() { follow(s.counts, ctx, blockingCall, future.Go(ctx, blockFor(upTo(random, long)))) },
		func() { follow(s.counts, ctx, asyncRequest, delay.RequestAsync(ctx, upTo(random, long))) },
		func() {
			ctx.After(upTo(random, long/10), timed(s.counts, ctx, func() error { return vertigo.Sleep(ctx, upTo(random, 10*long)) }))
		},
		func() {
			ctx.After(upTo(random, long/10), timed(s.counts, ctx, func() error {
				_, err := delay.Request(ctx, upTo(random, long/10))
				return err
			}))
		},
	}
	ctx.Spawn(func(running context.Context) (err error) {
		for ; err == nil; err = vertigo.Sleep(running, 5*time.Millisecond) {
			begin[random.IntN(len(begin))]()
		}
		return err
	})
	return nil
}

// batcher's handlers wait for an Every timer, which saves them together. No stop may fail one.
type batcher struct{ counts *accounting }

func (b batcher) Start(ctx *vertigo.Context) error {
	var batch *future.Promise[bool]
	stopping := false
	ctx.Spawn(func(running context.Context) error {
		_, _, err := future.Recv(running, running.Done())
		stopping = true
		return err
	})
	ctx.Every(10*time.Millisecond, timed(b.counts, ctx, func() error {
		full := batch
		batch = nil
		if full == nil {
			return nil
		}
		_, err := follow(b.counts, ctx, blockingCall, future.Blocking(ctx, blockFor(time.Millisecond))).Await(ctx)
		full.Complete(err == nil)
		if stopping {
			b.counts.events[flushedInStop].Add(1)
		}
		return err
	}))
	_, err := batched.Handle(ctx, func(handling context.Context, t *ticket) (*ticket, error) {
		b.counts.settle(t, handled)
		if batch == nil {
			batch = future.NewPromise[bool](ctx)
		}
		saved, err := batch.Future().Await(handling)
		if !saved {
			b.counts.fault(errors.Join(errors.New("a batch was not saved"), err))
		}
		return t, err
	})
	return err
}

// deployStoppable deploys the verticles whose work a stop interrupts.
func (r *round) deployStoppable(seed uint64, opts ...deploy.Option) (_, _ *deploy.Deployment, err error) {
	starters, err := deploy.Verticle(r.ctx, func() starter { return starter{r.accounting, seed} },
		append(opts, deploy.DrainWait(shortDrain))...)
	if err != nil {
		return nil, nil, err
	}
	batchers, err := deploy.Verticle(r.ctx, func() batcher { return batcher{r.accounting} }, opts...)
	return starters, batchers, err
}

// interrupt undeploys in the middle of timers' calls, batches and blocking calls.
func (r *round) interrupt(random *rand.Rand, _ *ticket) {
	placement := []deploy.Option{deploy.Instances(2), deploy.Worker(), deploy.LoopGroup("soak")}[random.IntN(3)]
	starters, batchers, err := r.deployStoppable(random.Uint64(), placement)
	if err == nil {
		time.Sleep(upTo(random, 150*time.Millisecond))
		err = errors.Join(batchers.Undeploy(r.ctx), starters.Undeploy(r.ctx))
	}
	r.fault(unlessClosing(r.closing, err))
}

// startKeeper answers each request after the time that it asks for.
func (r *round) startKeeper(ctx *vertigo.Context) error {
	_, err := kept.Consume(ctx, func(m eventbus.Message[time.Duration, bool]) {
		end := r.work.begin(ctx, keptRequest)
		ctx.After(m.Body(), func() {
			m.Reply(true)
			end(nil)
		})
	})
	return err
}

// abandon undeploys a verticle that has kept a request. The requester must be told at once, one way or the other.
func (r *round) abandon(random *rand.Rand, _ *ticket) {
	d, err := deploy.Func(r.ctx, r.startKeeper, deploy.DrainWait(shortDrain))
	if err == nil {
		reply := kept.RequestAsync(r.ctx, upTo(random, 10*shortDrain))
		err = d.Undeploy(r.ctx)
		if _, outcome := reply.Await(context.Background()); !errors.Is(outcome, eventbus.ErrGone) {
			err = errors.Join(err, outcome)
		}
	}
	r.fault(unlessClosing(r.closing, err))
	time.Sleep(upTo(random, 100*time.Millisecond))
}

func (r *round) save(_ *rand.Rand, t *ticket) {
	r.expectAnswer(batched, t)
}
