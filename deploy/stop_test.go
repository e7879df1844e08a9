package deploy_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// saver saves for 20 ms in its Stop and again in a close hook, and notes how each went.
type saver struct {
	saved *testutil.List[error]
	start func(*vertigo.Context) error
}

func (s saver) Start(ctx *vertigo.Context) error {
	ctx.OnClose(s.Stop)
	return s.start(ctx)
}

func (s saver) Stop(ctx context.Context) error {
	s.saved.Add(vertigo.Sleep(ctx, 20*time.Millisecond))
	return nil
}

type stopFunc func(context.Context) error

func (stopFunc) Start(*vertigo.Context) error     { return nil }
func (f stopFunc) Stop(ctx context.Context) error { return f(ctx) }

func hang(ctx context.Context) error { return vertigo.Sleep(ctx, time.Hour) }

func TestAStuckStepLeavesStopAndCloseHooksTheirTime(t *testing.T) {
	unanswered := eventbus.NewAddress[int, int]("unanswered")
	for name, stick := range map[string]func(*vertigo.Context) error{
		"handler": func(ctx *vertigo.Context) error {
			testutil.Must(jobs.Consume(ctx, func(eventbus.Event[int]) { _ = hang(ctx) }))
			return jobs.Send(ctx, 1)
		},
		"timer": func(ctx *vertigo.Context) error {
			ctx.After(0, func() { _, _ = unanswered.Request(ctx, 1) })
			return nil
		},
		"background work": func(ctx *vertigo.Context) error {
			ctx.Go(func(context.Context) error { time.Sleep(5 * time.Second); return nil })
			return nil
		},
		"child's Stop": func(ctx *vertigo.Context) error {
			return testutil.Err(deploy.Verticle(ctx, func() stopFunc { return hang }))
		},
		"child that blocks": func(ctx *vertigo.Context) error {
			return testutil.Err(deploy.Verticle(ctx, func() stopFunc {
				return func(context.Context) error { time.Sleep(5 * time.Second); return nil }
			}))
		},
		"close hook": func(ctx *vertigo.Context) error {
			ctx.OnClose(hang)
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
				testutil.Must(unanswered.Consume(r.Ctx, func(eventbus.Message[int, int]) {}))
				saved := new(testutil.List[error])
				for _, start := range []func(*vertigo.Context) error{func(*vertigo.Context) error { return nil }, stick} {
					testutil.Must(deploy.Verticle(r.Ctx, func() saver { return saver{saved, start} }))
				}
				synctest.Wait()
				testutil.Is(t, r.Close(testutil.Within(t, t.Context(), 2*time.Second)), context.DeadlineExceeded)
				testutil.Are(t, saved.All(), nil, nil, nil, nil)
				time.Sleep(5 * time.Second)
			})
		})
	}
}

func TestALoneStepMayTakeTheWholeDeadline(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance()
		testutil.Must(jobs.Consume(ctx, func(eventbus.Event[int]) { testutil.Is(t, vertigo.Sleep(ctx, 29*time.Second), nil) }))
		testutil.OK(t, errors.Join(jobs.Send(ctx, 1), d.Undeploy(r.Ctx)))
	})
}

func TestManyDeploymentsStopInOrderWhileTimeAllowsAndThenTogether(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		const count = 5000
		var stopped testutil.List[int]
		for n := range count {
			testutil.Must(deploy.Verticle(r.Ctx, func() stopFunc {
				return func(ctx context.Context) error {
					defer stopped.Add(count - 1 - n)
					return vertigo.Sleep(ctx, 10*time.Millisecond)
				}
			}))
		}
		testutil.OK(t, r.Close(t.Context()))
		testutil.Are(t, stopped.All()[:2000], testutil.Count(2000)...)
		testutil.Equal(t, stopped.Len(), count)
		testutil.Equal(t, r.Log(), "")
	})
}

func TestATimersCallIsDrainedUnlessItSleeps(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		testutil.Must(ask.Handle(r.Ctx, func(ctx context.Context, _ int) (string, error) { return "ok", vertigo.Sleep(ctx, time.Second) }))
		ctx, d := r.Instance(kind...)
		var results testutil.List[error]
		request := func() { results.Add(testutil.Err(ask.Request(ctx, 1))) }
		ctx.After(0, request)
		ctx.After(0, func() {
			for request(); vertigo.Sleep(ctx, time.Minute) == nil; {
				request()
			}
		})
		synctest.Wait()
		testutil.Takes(t, time.Second, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
		testutil.Are(t, results.All(), nil, nil)
	})
}

func TestABatchIsFlushedByItsTimerDuringTheDrain(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ticks := 0
		d := r.Deploy(func(ctx *vertigo.Context) error {
			batch := future.NewPromise[string](ctx)
			ctx.Every(100*time.Millisecond, func() {
				ticks++
				batch.Complete("flushed")
			})
			testutil.Must(jobs.Consume(ctx, func(eventbus.Event[int]) { testutil.Is(t, vertigo.Sleep(ctx, time.Second), nil) }))
			return testutil.Err(ask.Handle(ctx, func(ctx context.Context, _ int) (string, error) { return batch.Future().Await(ctx) }))
		})
		reply := ask.RequestAsync(r.Ctx, 1)
		testutil.OK(t, jobs.Send(r.Ctx, 1))
		testutil.Takes(t, time.Second, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
		testutil.Equal(t, testutil.Must(reply.Await(r.Ctx)), "flushed")
		testutil.Equal(t, ticks, 1) // a handler that only sleeps needs none
	})
}

func writeSlowly(ctx context.Context) (int, error) { return 0, vertigo.Sleep(ctx, 2*time.Second) }

func TestWhatAStopCancelsIsLoggedByNameAndItsWaitCanBeSet(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance(deploy.DrainWait(3 * time.Second))
		written := future.Blocking(ctx, writeSlowly)
		testutil.Takes(t, 2*time.Second, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
		testutil.OK(t, testutil.Err(written.Await(r.Ctx)))
		testutil.Equal(t, r.Log(), "")

		ctx, d = r.Instance()
		future.Blocking(ctx, writeSlowly)
		testutil.Must(ask.Consume(r.Ctx, func(eventbus.Message[int, string]) {}))
		ask.RequestAsync(ctx, 1)
		ctx.After(0, func() { _ = hang(ctx) })
		testutil.OK(t, ctx.Post(func() { _ = hang(ctx) }))
		synctest.Wait()
		testutil.Takes(t, 500*time.Millisecond, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
		testutil.Has(t, r.Log(), "cancelled unfinished work", "writeSlowly", `a request to \"ask\"`, "the timer's call", "the task", d.ID())
		testutil.Says(t, testutil.Err(deploy.Verticle(r.Ctx, func() stopFunc { return hang }, deploy.DrainWait(0))), "positive")
	})
}

type subscriber struct{ got *atomic.Int64 }

func (s subscriber) Start(ctx *vertigo.Context) error {
	return testutil.Err(jobs.Consume(ctx, func(eventbus.Event[int]) { s.got.Add(1) }, eventbus.Capacity(1<<30)))
}

func TestAPublishDuringReplaceReachesExactlyOneGeneration(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		const instances = 3
		var (
			got, published atomic.Int64
			over           atomic.Bool
			publishers     sync.WaitGroup
		)
		construct := func() subscriber { return subscriber{&got} }
		d := testutil.Must(deploy.Verticle(r.Ctx, construct, deploy.Instances(instances)))
		for range 8 {
			publishers.Go(func() {
				for !over.Load() {
					testutil.Is(t, jobs.Publish(r.Ctx, 1), nil)
					if published.Add(1)%16 == 0 {
						runtime.Gosched()
					}
				}
			})
		}
		for range 300 {
			testutil.OK(t, deploy.Replace(r.Ctx, d, construct))
		}
		over.Store(true)
		publishers.Wait()
		testutil.OK(t, d.Undeploy(r.Ctx))
		testutil.Equal(t, got.Load(), instances*published.Load())
		testutil.Equal(t, r.Dead.Len(), 0)
	})
}

func TestALoopGroupIsForgottenWithItsLastDeployment(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		where := func() string { return testutil.Must(inspect.Take(r.Ctx)).Deployments[0].Instances[0].Where }
		_, first := r.Instance(deploy.LoopGroup("g"))
		loop := where()
		_, second := r.Instance(deploy.LoopGroup("g"))
		testutil.OK(t, first.Undeploy(r.Ctx))
		_, third := r.Instance(deploy.LoopGroup("g"))
		testutil.OK(t, second.Undeploy(r.Ctx))
		testutil.Equal(t, where(), loop)
		testutil.OK(t, third.Undeploy(r.Ctx))
		r.Instance(deploy.LoopGroup("g"))
		testutil.Equal(t, where() != loop, true) // it was dealt the next
	})
}
