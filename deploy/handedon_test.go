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
	"github.com/vertigo/vertigo/internal/rig"
	"github.com/vertigo/vertigo/scheduler"
)

// These tests are about work that is neither a waiting message nor a running handler when a stop begins.

func TestBlockingCallsThatMakeProgressAreDrained(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		var written rig.List[int]
		done := eventbus.NewTopic[int]("done")
		ctx, _ := r.Instance(kind...)
		rig.Must(jobs.Consume(ctx, func(e eventbus.Event[int]) {
			future.Blocking(ctx, func(context.Context) (int, error) {
				time.Sleep(100 * time.Millisecond)
				return e.Body(), nil
			}).OnComplete(func(n int, err error) { rig.Is(t, errors.Join(err, done.Send(ctx, n)), nil) })
		}))
		sink, _ := r.Instance() // deployed later, so undeployed earlier
		rig.Must(done.Consume(sink, func(e eventbus.Event[int]) { written.Add(e.Body()) }))
		for i := range 50 {
			rig.OK(t, jobs.Send(r.Ctx, i))
		}
		rig.OK(t, r.Close(t.Context()))
		rig.Equal(t, written.Len(), 50)
	})
}

func TestReplaceWaitsForARequestAnsweredFromAListener(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		ctx, d := r.Instance()
		rig.Must(ask.Consume(ctx, func(m eventbus.Message[int, string]) {
			future.Go(ctx, func(call context.Context) (string, error) { return "slow", vertigo.Sleep(call, 5*time.Second) }).
				OnComplete(func(answer string, _ error) { m.Reply(answer) })
		}))
		reply := ask.RequestAsync(r.Ctx, 0)
		rig.OK(t, deploy.Replace(r.Ctx, d, scripted{}.build))
		rig.OK(t, rig.Err(reply.Await(r.Ctx)))
	})
}

func TestAListenerThatAStopSetsOffCannotUpsetIt(t *testing.T) {
	for _, misbehave := range []func(){runtime.Goexit, func() { _ = vertigo.Sleep(context.Background(), time.Hour) }} {
		rig.Run(t, func(t *testing.T, r *rig.Rig) {
			rig.Must(ask.Consume(r.Ctx, func(eventbus.Message[int, string]) {}))
			eventbus.From(r.Ctx).OnDeadLetter(func(eventbus.DeadLetter) { misbehave() })
			var events rig.List[string]
			d := rig.Must(scripted{events: &events, start: func(ctx *vertigo.Context) error {
				ask.RequestAsync(ctx, 0).OnComplete(func(string, error) { misbehave() })
				return nil
			}}.deploy(r.Ctx))
			rig.OK(t, d.Undeploy(r.Ctx))
			rig.Are(t, events.All(), "start ", "stop ", "close ")
		})
	}
}

func TestCloseWaitsForTheBacklogOfAReplacedInstance(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var arrived atomic.Int64
		stage := scripted{start: func(ctx *vertigo.Context) error {
			return rig.Err(jobs.Consume(ctx, func(e eventbus.Event[int]) {
				rig.Is(t, errors.Join(vertigo.Sleep(ctx, time.Millisecond), ask.Send(ctx, e.Body())), nil)
			}, eventbus.MaxInFlight(1)))
		}}
		d := rig.Must(stage.deploy(r.Ctx))
		sink, _ := r.Instance()
		rig.Must(ask.Consume(sink, func(eventbus.Message[int, string]) { arrived.Add(1) }))
		for i := range 100 {
			rig.OK(t, jobs.Send(r.Ctx, i))
		}
		go func() { rig.Is(t, deploy.Replace(t.Context(), d, stage.build), nil) }()
		synctest.Wait()
		rig.OK(t, r.Close(t.Context()))
		rig.Equal(t, arrived.Load(), 100)
	})
}

func TestAReplacementsChildrenStandByButHearTheirParent(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		parent := func(name string, startErr error) scripted {
			return scripted{start: func(ctx *vertigo.Context) error {
				rig.Must(deploy.Func(ctx, func(child *vertigo.Context) error {
					return rig.Err(ask.Handle(child, func(context.Context, int) (string, error) { return name, nil }))
				}))
				for range 2 {
					rig.Equal(t, rig.Must(ask.Request(ctx, 0)), name)
					rig.Equal(t, rig.Must(ask.Request(r.Ctx, 0)), "old")
				}
				return startErr
			}}
		}
		d := rig.Must(parent("old", nil).deploy(r.Ctx))
		rig.Is(t, deploy.Replace(r.Ctx, d, parent("broken", io.EOF).build), io.EOF)
		rig.OK(t, deploy.Replace(r.Ctx, d, parent("new", nil).build))
		rig.Equal(t, rig.Must(ask.Request(r.Ctx, 0)), "new")
	})
}

func TestEachCallersDeadlineCounts(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		d := rig.Must(scripted{stop: func(ctx context.Context) error { return vertigo.Sleep(ctx, time.Hour) }}.deploy(r.Ctx))
		go func() { rig.Says(t, d.Undeploy(rig.Within(t, r.Ctx, math.MaxInt64)), "Stop of") }()
		time.Sleep(time.Minute)
		rig.Takes(t, time.Second, func() { rig.Says(t, d.Undeploy(rig.Within(t, r.Ctx, time.Second)), "is stopping", "Stop of") })
		<-d.Done()
	})
}

func TestADeadlineThatCutsABacklogShortIsReported(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		ctx, d := r.Instance(kind...)
		rig.Must(jobs.Consume(ctx, func(eventbus.Event[int]) { time.Sleep(100 * time.Millisecond) }, eventbus.MaxInFlight(1)))
		for i := range 10 {
			rig.OK(t, jobs.Send(r.Ctx, i))
		}
		synctest.Wait()
		rig.Says(t, d.Undeploy(rig.Within(t, r.Ctx, 30*time.Millisecond)), d.ID())
		rig.Equal(t, r.Dead.Len(), 9)
	})
}

func TestACrashedMultiThreadedWorkerBeginsNothingMore(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		r.Deploy(func(ctx *vertigo.Context) error {
			return rig.Err(ask.Handle(ctx, func(_ context.Context, n int) (string, error) {
				if n == 0 {
					panic("boom")
				}
				return "", ctx.Err()
			}))
		}, deploy.MultiThreadedWorker(), deploy.Supervise(actor.Restart(1, time.Minute)))
		rig.OK(t, rig.Must(scheduler.Workers(r.Ctx)).Submit(func() { time.Sleep(time.Second) }))
		var replies []*future.Future[string]
		for n := range 6 {
			replies = append(replies, ask.RequestAsync(r.Ctx, n))
		}
		rig.Says(t, rig.Err(replies[0].Await(r.Ctx)), "boom")
		rig.OK(t, rig.Err(future.All(replies[1:]...).Await(r.Ctx)))
	}, vertigo.WithWorkers(1))
}

func TestAStopWaitsForATaskPostedToAMultiThreadedWorker(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		results, arrived := eventbus.NewTopic[int]("results"), 0
		ctx, _ := r.Instance(deploy.MultiThreadedWorker())
		r.Deploy(func(ctx *vertigo.Context) error {
			return rig.Err(results.Consume(ctx, func(eventbus.Event[int]) { arrived++ }))
		})
		rig.OK(t, ctx.Post(func() {
			time.Sleep(100 * time.Millisecond)
			rig.Is(t, results.Send(ctx, 1), nil)
		}))
		rig.OK(t, r.Close(t.Context()))
		rig.Equal(t, arrived, 1)
	})
}
