package deploy_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestNothingBeginsWhileASerialTaskWaits(t *testing.T) {
	for name, kind := range map[string]deploy.Option{"loop": deploy.Instances(1), "worker": deploy.Worker()} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
				var events testutil.List[string]
				ctx, d := r.Instance(deploy.Serial(), kind)
				slowly := func(name string) func() {
					return func() {
						events.Add(name)
						testutil.Is(t, vertigo.Sleep(ctx, time.Second), nil)
						events.Add("/" + name)
					}
				}
				testutil.Must(jobs.Consume(ctx, func(e eventbus.Event[int]) { slowly(fmt.Sprint("bid", e.Body()))() }))
				ctx.Spawn(hang) // background work holds nothing up
				testutil.OK(t, jobs.Send(r.Ctx, 1))
				ctx.After(time.Millisecond, slowly("close"))
				time.Sleep(2 * time.Millisecond)
				testutil.OK(t, errors.Join(jobs.Send(r.Ctx, 2), ctx.Post(slowly("posted"))))
				time.Sleep(5 * time.Second)
				testutil.OK(t, d.Undeploy(r.Ctx))
				testutil.Are(t, events.All(), "bid1", "/bid1", "close", "/close", "bid2", "/bid2", "posted", "/posted")
			})
		})
	}
}

func TestASerialTaskCanWaitForItsOwnListenersButNotForItself(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		eventbus.From(r.Ctx).InterceptInbound(func(context.Context, *eventbus.Delivery) error { return nil })
		answer := func(text string) func(context.Context, int) (string, error) {
			return func(context.Context, int) (string, error) { return text, nil }
		}
		ctx, _ := r.Instance(deploy.Serial())
		testutil.Must(ask.Handle(ctx, answer("own")))
		testutil.Takes(t, 0, func() {
			r.In(ctx, func() {
				err := testutil.Err(ask.Request(ctx, 1))
				testutil.Is(t, err, eventbus.ErrNoHandlers)
				testutil.Says(t, err, "Serial")
				testutil.Must(ask.Handle(r.Ctx, answer("other")))
				for range 2 {
					chained := future.Then(ask.RequestAsync(ctx, 1), func(string) *future.Future[string] { return ask.RequestAsync(ctx, 2) })
					testutil.Equal(t, testutil.Must(chained.Await(ctx)), "other")
				}
			})
		})
		testutil.Says(t, testutil.Err(deploy.Verticle(r.Ctx, func() stopFunc { return hang }, deploy.Serial(), deploy.MultiThreadedWorker())), "Serial")
	})
}

func TestASerialTaskLastsUntilItsCallsHaveReturned(t *testing.T) {
	for name, serial := range map[string]bool{"Serial": true, "MaxInFlight": false} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
				option, limit := deploy.Instances(1), eventbus.MaxInFlight(1)
				if serial {
					option, limit = deploy.Serial(), eventbus.Capacity(10)
				}
				var writes testutil.List[int]
				ctx, _ := r.Instance(option)
				testutil.Must(ask.Handle(ctx, func(ctx context.Context, seconds int) (string, error) {
					return future.Go(ctx, func(context.Context) (string, error) {
						time.Sleep(time.Duration(seconds) * time.Second)
						writes.Add(seconds)
						return "written", nil
					}).Await(ctx)
				}, limit))
				testutil.Is(t, testutil.Err(ask.Request(r.Ctx, 5, eventbus.Timeout(time.Second))), eventbus.ErrTimeout)
				testutil.Must(ask.Request(r.Ctx, 1))
				testutil.Are(t, writes.All(), 5, 1)
			})
		})
	}
}

func TestASerialBacklogKeepsItsOrderThroughARestart(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var got testutil.List[int]
		d := r.Deploy(func(ctx *vertigo.Context) error {
			return testutil.Err(jobs.Consume(ctx, func(e eventbus.Event[int]) {
				got.Add(e.Body())
				_ = vertigo.Sleep(ctx, time.Second)
				if e.Body()%3 == 1 {
					panic("boom")
				}
			}))
		}, deploy.Serial(), deploy.Supervise(actor.Restart(10, time.Minute)))
		for n := range 10 {
			testutil.OK(t, jobs.Send(r.Ctx, n))
			time.Sleep(300 * time.Millisecond)
		}
		testutil.OK(t, d.Undeploy(r.Ctx))
		testutil.Are(t, got.All(), testutil.Count(10)...)
	})
}
