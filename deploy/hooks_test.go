package deploy_test

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

// flusher's Stop waits for the third tick of a timer that it sets.
type flusher struct {
	ctx *vertigo.Context
	set func(ctx *vertigo.Context, tick func())
}

func (f *flusher) Start(ctx *vertigo.Context) error {
	f.ctx = ctx
	return nil
}

func (f *flusher) Stop(ctx context.Context) error {
	flushed, ticks := future.NewPromise[int](f.ctx), make(chan struct{}, 100)
	f.set(f.ctx, func() {
		ticks <- struct{}{}
		if len(ticks) == 3 {
			flushed.Complete(0)
		}
	})
	return testutil.Err(flushed.Future().Await(ctx))
}

func TestATimerThatStopSetsRuns(t *testing.T) {
	for name, set := range map[string]func(*vertigo.Context, func()){
		"Every": func(ctx *vertigo.Context, tick func()) { ctx.Every(time.Second, tick) },
		"After": func(ctx *vertigo.Context, tick func()) {
			for n := range 3 {
				ctx.After(time.Duration(n+1)*time.Second, tick)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			test := func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
				build := func() *flusher { return &flusher{set: set} }
				d := testutil.Must(deploy.Verticle(r.Ctx, build, kind...))
				testutil.Takes(t, 3*time.Second, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
				testutil.Must(deploy.Verticle(r.Ctx, build, kind...))
				testutil.Takes(t, 3*time.Second, func() { testutil.OK(t, r.Close(context.Background())) })
			}
			testutil.EachKind(t, test)
			testutil.Run(t, func(t *testing.T, r *testutil.Runtime) { test(t, r, []deploy.Option{deploy.Serial()}) })
		})
	}
}

func TestGoexitInAHookDoesNotEndItsCaller(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		_, err := deploy.Verticle(r.Ctx, func() *flusher {
			runtime.Goexit()
			return nil
		})
		testutil.Says(t, err, "the constructor failed", "Goexit")

		exit := func(context.Context) error {
			runtime.Goexit()
			return nil
		}
		ctx, d := r.Instance()
		ctx.OnClose(exit)
		deploy.Watch(r.Ctx, d, func(error) { runtime.Goexit() })
		testutil.OK(t, d.Undeploy(r.Ctx))
		ctx.OnClose(exit) // on a closed context it runs at once
		testutil.OK(t, r.Close(context.Background()))
		testutil.Equal(t, r.Panics.Len(), 3)

		ctx.OnPanic(func(error) { runtime.Goexit() })
		ctx.OnClose(func(context.Context) error { panic("boom") })
		testutil.Has(t, r.Log(), "the panic handler failed")
	})
}

func TestGoexitInTheBlockedHandlerDoesNotEndTheWatchdog(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		for range 2 {
			before := r.Panics.Len()
			r.In(r.Ctx, func() { time.Sleep(5 * time.Second) })
			testutil.Says(t, r.Panics.All()[before], "Goexit")
		}
	}, vertigo.WithBlockedHandler(func(scheduler.Blocked) { runtime.Goexit() }))
}

func TestGoexitInAConstructorThatATaskCallsFailsThatTask(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		exit := func() *flusher {
			runtime.Goexit()
			return nil
		}
		_, d := r.Instance()
		for _, start := range []func(*vertigo.Context) error{
			func(ctx *vertigo.Context) error { return testutil.Err(deploy.Verticle(ctx, exit)) },
			func(ctx *vertigo.Context) error { return deploy.Replace(ctx, d, exit) },
		} {
			testutil.Says(t, testutil.Err(deploy.Func(r.Ctx, start)), "the Start of", "Goexit")
		}
		testutil.Equal(t, r.Panics.Len(), 2)
		testutil.Are(t, deploy.From(r.Ctx).List(), d)
		testutil.OK(t, deploy.Replace(r.Ctx, d, func() idle { return idle{} })) // the failed one has given up its turn
	})
}

func TestGoexitInTheConstructorOfARestartIsTheCauseOfTheEnd(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var first *flusher
		d := testutil.Must(deploy.Verticle(r.Ctx, func() *flusher {
			if first != nil {
				runtime.Goexit()
			}
			first = new(flusher)
			return first
		}, deploy.Supervise(actor.Restart(1, time.Minute))))
		testutil.OK(t, first.ctx.Post(func() { panic("boom") }))
		testutil.Receive(t, d.Done())
		testutil.Says(t, d.Err(), "restarting", "Goexit")
	})
}

type idle struct{}

func (idle) Start(*vertigo.Context) error { return nil }
