package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

// A burst blocks many more instances than there are loops to begin with.
const (
	blockerInstances = 32
	maxBlockingBurst = 2 * blockerInstances
	maxBlock         = 10 * time.Millisecond
	maxBlockingGap   = 1500 * time.Millisecond
	gateWidth        = 4
)

var (
	blocked = eventbus.NewAddress[*ticket, *ticket]("blocked")
	relayed = eventbus.NewTopic[[]*ticket]("relayed")
)

// obstacles are what a round's blockers share. Only a running task holds one, and it needs no other task in order to
// let go, so there is no deadlock however few loops there are.
type obstacles struct {
	mu   sync.Mutex
	gate chan struct{} // a semaphore
}

// blocker's handlers block their goroutine without telling the runtime.
type blocker struct {
	counts  *accounting
	shared  *obstacles
	running atomic.Bool
	blocks  int // for the race detector, which sees it if a task is not ordered after the one before
}

func (b *blocker) Start(ctx *vertigo.Context) error {
	_, err := blocked.Handle(ctx, func(handling context.Context, t *ticket) (*ticket, error) {
		b.counts.settle(t, handled)
		b.block(t)
		if !t.waits {
			return t, nil
		}
		err := vertigo.Sleep(handling, t.blocks) // it may go on on another loop
		if err == nil {
			b.block(t)
		}
		return t, err
	})
	return err
}

func (b *blocker) block(t *ticket) {
	b.blocks++
	if b.running.Swap(true) {
		b.counts.fault(errors.New("a task began while another of its instance was blocked"))
	}
	defer b.running.Store(false)
	switch t.number % 3 {
	case 0:
		time.Sleep(t.blocks)
		b.counts.events[blockedInSleep].Add(1)
	case 1:
		if !b.shared.mu.TryLock() {
			b.shared.mu.Lock()
			b.counts.events[blockedOnMutex].Add(1)
		}
		defer b.shared.mu.Unlock()
		time.Sleep(t.blocks / gateWidth)
	default:
		b.shared.gate <- struct{}{}
		defer func() { <-b.shared.gate }()
		<-time.After(t.blocks)
		b.counts.events[blockedOnChannel].Add(1)
	}
	if t.panics {
		panic(errPlanned)
	}
}

func (b *blocker) Stop(context.Context) error {
	if b.running.Load() {
		b.counts.fault(errors.New("Stop began while a task of its instance was blocked"))
	}
	return nil
}

func (r *round) newBlocker() *blocker { return &blocker{counts: r.accounting, shared: &r.obstacles} }

func (r *round) deployBlockers() (*deploy.Deployment, error) {
	return deploy.Verticle(r.ctx, r.newBlocker,
		deploy.Instances(blockerInstances), deploy.Supervise(actor.Restart(1000, 50*time.Millisecond)))
}

// startRelay sends bursts from a task, which queues them on its own loop, and then blocks that loop.
func (r *round) startRelay(ctx *vertigo.Context) error {
	_, err := relayed.Consume(ctx, func(e eventbus.Event[[]*ticket]) {
		for _, t := range e.Body() {
			r.noteError(t, blocked.Send(ctx, r.issue(t, 1)))
		}
		time.Sleep(e.Body()[0].blocks)
	})
	return err
}

// blockInBurst sends one burst, perhaps replaces or undeploys blockers in the middle of it, and then leaves a gap.
func (r *round) blockInBurst(random *rand.Rand, _ *ticket) {
	var err error
	switch random.IntN(3) {
	case 0:
		r.sendBurst(random)
	case 1:
		r.sendBurst(random)
		time.Sleep(upTo(random, maxBlock))
		err = deploy.Replace(r.ctx, r.blockers, r.newBlocker)
		r.events[replaced].Add(1)
	default:
		err = r.undeployInBurst(random)
	}
	r.fault(unlessClosing(r.closing, err))
	r.rest(upTo(random, maxBlockingGap))
}

func (r *round) undeployInBurst(random *rand.Rand) error {
	d, err := r.deployBlockers()
	if err != nil {
		return err
	}
	r.sendBurst(random)
	time.Sleep(upTo(random, maxBlock))
	return d.Undeploy(r.ctx)
}

// sendBurst does not wait for the burst to be handled.
func (r *round) sendBurst(random *rand.Rand) {
	tickets := make([]*ticket, maxBlockingBurst/4+random.IntN(maxBlockingBurst*3/4))
	for i := range tickets {
		tickets[i] = &ticket{number: i, blocks: upTo(random, maxBlock), panics: random.IntN(50) == 0, waits: random.IntN(5) == 0}
	}
	if random.IntN(2) == 0 {
		r.fault(unlessClosing(r.closing, relayed.Send(r.ctx, tickets)))
		return
	}
	for _, t := range tickets {
		r.traffic.Go(func() {
			err := r.request(blocked, t)
			if errors.Is(err, eventbus.ErrNoHandlers) { // a panic may rightly cause other errors
				r.fault(unlessClosing(r.closing, err))
			}
		})
	}
}
