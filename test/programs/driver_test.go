package programs

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// restTime is enough for any program to get as far as it can, once the faults have stopped.
const restTime = 20 * time.Minute

// driver takes a program from its start to its end. It belongs to the test function, but for the client's two fields.
type driver struct {
	*world
	kit       *actortest.Kit
	program   program
	random    *rand.Rand
	options   []deploy.Option
	hasFaults bool

	hosts       [2]*deploy.Deployment // of the workflow and of the ledgers
	crashChance float64

	requests []request    // of the client, which changes only while that is not running
	made     atomic.Int32 // how many of them have succeeded
}

// request is safe to repeat.
type request struct {
	after time.Duration
	make  func(context.Context) error
}

func start(body []op) func(context.Context) error {
	return func(ctx context.Context) error { return interpreted.Start(ctx, rootKey, body) }
}

func cancel(ctx context.Context) error { return interpreted.Cancel(ctx, rootKey, "no longer wanted") }

func signal(o op) func(context.Context) error {
	return func(ctx context.Context) error {
		value := strconv.Itoa(o.Tag)
		err := workflow.NewSignal[string](interpreted, o.Name).Send(ctx, rootKey, value, entity.ID(value))
		if errors.Is(err, workflow.ErrNotFound) { // it has ended; if not, it never will
			return nil
		}
		return err
	}
}

func (d *driver) run() {
	d.requests = []request{{0, start(d.program.body)}}
	for _, o := range d.program.waits {
		d.requests = append(d.requests, request{o.Takes, signal(o)})
	}
	if d.program.cancels == early {
		after := pick(d.random, 0, time.Millisecond, time.Second, 3*time.Second, 10*time.Second)
		d.requests = slices.Insert(d.requests, 1+d.random.IntN(len(d.requests)), request{after, cancel})
	}
	d.deployAll()
	d.phase()
	if d.program.cancels == atRest {
		d.requests = append(d.requests, request{0, cancel})
		d.phase()
	}
	d.audit()
}

// phase has the client make its requests, among faults if there are to be any, and then lets everything come to rest.
func (d *driver) phase() {
	d.startClient()
	if d.hasFaults {
		d.setChances(pick(d.random, 0, 0.02, 0.1), pick(d.random, 0, 0.05, 0.2))
		for range 1 + d.random.IntN(8) {
			d.awaitWork()
			d.strike()
		}
		d.kit.Advance(time.Minute)
		d.setChances(0, 0)
	}
	d.kit.Advance(restTime)
	d.retryParked()
	testutil.Equal(d.t, int(d.made.Load()), len(d.requests))
}

// retryParked allows for a run that has been blamed for the reboots.
func (d *driver) retryParked() {
	for status, err := range interpreted.List(d.kit.Context(), workflow.Parked) {
		testutil.OK(d.t, err)
		if !d.hasFaults || !strings.Contains(status.Err.Error(), "the process has died") {
			d.t.Fatalf("%s is parked: %v", status.Key, status.Err)
		}
		testutil.OK(d.t, interpreted.Retry(d.kit.Context(), status.Key))
		d.kit.Advance(restTime)
	}
}

// startClient makes the requests that are left, in order, until its runtime is killed.
func (d *driver) startClient() {
	requests, first := d.requests, d.made.Load()
	d.kit.Context().Go(func(ctx context.Context) error {
		for i := first; int(i) < len(requests); i++ {
			_ = vertigo.Sleep(ctx, requests[i].after)
			for requests[i].make(ctx) != nil {
				err := vertigo.Sleep(ctx, time.Second)
				if err != nil {
					return err
				}
			}
			d.made.Store(i + 1)
		}
		return nil
	})
}

// awaitWork returns in the middle of some work, unless there is none for a while.
func (d *driver) awaitWork() {
	ctx := d.kit.Context()
	rung := future.NewPromise[struct{}](ctx)
	d.setAlarm(1+d.random.IntN(12), func() { rung.Complete(struct{}{}) })
	limit, stop := context.WithTimeout(ctx, 10*time.Second)
	defer stop()
	_, _ = rung.Future().Await(limit)
	d.setAlarm(0, nil)
}

func (d *driver) strike() {
	which := pick(d.random, 0, 0, 1)
	switch d.random.IntN(4) {
	case 0:
		d.kit.Crash(d.hosts[which])
	case 1:
		_ = d.hosts[which].Undeploy(d.kit.Context()) // it may crash as it stops
		d.kit.Advance(pick(d.random, time.Millisecond, 3*time.Second))
		d.deploy(which)
	default:
		d.kit.Reboot()
		d.deployAll()
		d.startClient()
	}
}

func (d *driver) setChances(crash, fault float64) {
	d.crashChance = crash
	d.kit.MayFailCommits(fault)
	for _, host := range d.hosts {
		d.kit.MayCrash(host, crash)
	}
}

func (d *driver) deployAll() {
	for which := range d.hosts {
		d.deploy(which)
	}
}

// deploy tries again, since a commit that fails may fail a Start.
func (d *driver) deploy(which int) {
	start := d.hostLedgers
	if which == 0 {
		maxSteps := workflow.MaxSteps(pick(d.random, 1, 2, 1024))
		start = func(ctx *vertigo.Context) error { return interpreted.Host(ctx, d.function, maxSteps) }
	}
	opts := append(slices.Clip(d.options), deploy.Instances(1+d.random.IntN(2)), deploy.Supervise(actor.Restart(math.MaxInt32, time.Second)))
	var err error
	for range 20 {
		d.hosts[which], err = deploy.Func(d.kit.Context(), start, opts...)
		if err == nil {
			d.kit.MayCrash(d.hosts[which], d.crashChance)
			return
		}
	}
	d.t.Fatal(err)
}
