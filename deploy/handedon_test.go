package deploy_test

import (
	"context"
	"errors"
	"io"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

// These tests are about work that is neither a waiting message nor a running handler when a stop begins.

func TestBlockingCallsThatMakeProgressAreDrained(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		var written testutil.List[int]
		done := eventbus.NewTopic[int]("done")
		ctx, _ := r.Instance(kind...)
		testutil.Must(jobs.Consume(ctx, func(e eventbus.Event[int]) {
			future.Blocking(ctx, func(context.Context) (int, error) {
				time.Sleep(100 * time.Millisecond)
				return e.Body(), nil
			}).OnComplete(func(n int, err error) { testutil.Is(t, errors.Join(err, done.Send(ctx, n)), nil) })
		}))
		sink, _ := r.Instance() // deployed later, so undeployed earlier
		testutil.Must(done.Consume(sink, func(e eventbus.Event[int]) { written.Add(e.Body()) }))
		for i := range 50 {
			testutil.OK(t, jobs.Send(r.Ctx, i))
		}
		testutil.OK(t, r.Close(t.Context()))
		testutil.Equal(t, written.Len(), 50)
	})
}

func TestReplaceWaitsForARequestAnsweredFromAListener(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance()
		testutil.Must(ask.Consume(ctx, func(m eventbus.Message[int, string]) {
			future.Go(ctx, func(call context.Context) (string, error) { return "slow", vertigo.Sleep(call, 5*time.Second) }).
				OnComplete(func(answer string, _ error) { m.Reply(answer) })
		}))
		reply := ask.RequestAsync(r.Ctx, 0)
		testutil.OK(t, deploy.Replace(r.Ctx, d, scripted{}.build))
		testutil.OK(t, testutil.Err(reply.Await(r.Ctx)))
	})
}

func TestAListenerThatAStopSetsOffCannotUpsetIt(t *testing.T) {
	for _, misbehave := range []func(){runtime.Goexit, func() { _ = vertigo.Sleep(context.Background(), time.Hour) }} {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			testutil.Must(ask.Consume(r.Ctx, func(eventbus.Message[int, string]) {}))
			eventbus.From(r.Ctx).OnDeadLetter(func(eventbus.DeadLetter) { misbehave() })
			var events testutil.List[string]
			d := testutil.Must(scripted{events: &events, start: func(ctx *vertigo.Context) error {
				ask.RequestAsync(ctx, 0).OnComplete(func(string, error) { misbehave() })
				return nil
			}}.deploy(r.Ctx))
			testutil.OK(t, d.Undeploy(r.Ctx))
			testutil.Are(t, events.All(), "start ", "stop ", "close ")
		})
	}
}

func TestCloseWaitsForTheBacklogOfAReplacedInstance(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var arrived atomic.Int64
		stage := scripted{start: func(ctx *vertigo.Context) error {
			return testutil.Err(jobs.Consume(ctx, func(e eventbus.Event[int]) {
				testutil.Is(t, errors.Join(vertigo.Sleep(ctx, time.Millisecond), ask.Send(ctx, e.Body())), nil)
			}, eventbus.MaxInFlight(1)))
		}}
		d := testutil.Must(stage.deploy(r.Ctx))
		sink, _ := r.Instance()
		testutil.Must(ask.Consume(sink, func(eventbus.Message[int, string]) { arrived.Add(1) }))
		for i := range 100 {
			testutil.OK(t, jobs.Send(r.Ctx, i))
		}
		go func() { testutil.Is(t, deploy.Replace(t.Context(), d, stage.build), nil) }()
		synctest.Wait()
		testutil.OK(t, r.Close(t.Context()))
		testutil.Equal(t, arrived.Load(), 100)
	})
}

func TestAReplacementsChildrenStandByButHearTheirParent(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		parent := func(name string, startErr error) scripted {
			return scripted{start: func(ctx *vertigo.Context) error {
				testutil.Must(deploy.Func(ctx, func(child *vertigo.Context) error {
					return testutil.Err(ask.Handle(child, func(context.Context, int) (string, error) { return name, nil }))
				}))
				for range 2 {
					testutil.Equal(t, testutil.Must(ask.Request(ctx, 0)), name)
					testutil.Equal(t, testutil.Must(ask.Request(r.Ctx, 0)), "old")
				}
				return startErr
			}}
		}
		d := testutil.Must(parent("old", nil).deploy(r.Ctx))
		testutil.Is(t, deploy.Replace(r.Ctx, d, parent("broken", io.EOF).build), io.EOF)
		testutil.OK(t, deploy.Replace(r.Ctx, d, parent("new", nil).build))
		testutil.Equal(t, testutil.Must(ask.Request(r.Ctx, 0)), "new")
	})
}

func TestEachCallersDeadlineCounts(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		d := testutil.Must(scripted{stop: func(ctx context.Context) error { return vertigo.Sleep(ctx, time.Hour) }}.deploy(r.Ctx))
		go func() { testutil.Says(t, d.Undeploy(testutil.Within(t, r.Ctx, math.MaxInt64)), "Stop of") }()
		time.Sleep(time.Minute)
		testutil.Takes(t, time.Second, func() { testutil.Says(t, d.Undeploy(testutil.Within(t, r.Ctx, time.Second)), "is stopping", "Stop of") })
		<-d.Done()
	})
}

func TestADeadlineThatCutsABacklogShortIsReported(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, d := r.Instance(kind...)
		testutil.Must(jobs.Consume(ctx, func(eventbus.Event[int]) { time.Sleep(100 * time.Millisecond) }, eventbus.MaxInFlight(1)))
		for i := range 10 {
			testutil.OK(t, jobs.Send(r.Ctx, i))
		}
		synctest.Wait()
		testutil.Says(t, d.Undeploy(testutil.Within(t, r.Ctx, 30*time.Millisecond)), d.ID())
		testutil.Equal(t, r.Dead.Len(), 9)
	})
}

func TestACrashedMultiThreadedWorkerBeginsNothingMore(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.Deploy(func(ctx *vertigo.Context) error {
			return testutil.Err(ask.Handle(ctx, func(_ context.Context, n int) (string, error) {
				if n == 0 {
					panic("boom")
				}
				return "", ctx.Err()
			}))
		}, deploy.MultiThreadedWorker(), deploy.Supervise(actor.Restart(1, time.Minute)))
		testutil.OK(t, testutil.Must(scheduler.Workers(r.Ctx)).Submit(func() { time.Sleep(time.Second) }))
		var replies []*future.Future[string]
		for n := range 6 {
			replies = append(replies, ask.RequestAsync(r.Ctx, n))
		}
		testutil.Says(t, testutil.Err(replies[0].Await(r.Ctx)), "boom")
		testutil.OK(t, testutil.Err(future.All(replies[1:]...).Await(r.Ctx)))
	}, vertigo.WithWorkers(1))
}

func TestAStopWaitsForATaskPostedToAMultiThreadedWorker(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		results, arrived := eventbus.NewTopic[int]("results"), 0
		ctx, _ := r.Instance(deploy.MultiThreadedWorker())
		r.Deploy(func(ctx *vertigo.Context) error {
			return testutil.Err(results.Consume(ctx, func(eventbus.Event[int]) { arrived++ }))
		})
		testutil.OK(t, ctx.Post(func() {
			time.Sleep(100 * time.Millisecond)
			testutil.Is(t, results.Send(ctx, 1), nil)
		}))
		testutil.OK(t, r.Close(t.Context()))
		testutil.Equal(t, arrived, 1)
	})
}
