package deploy_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// deployStore deploys an answerer of ask that takes d.
func deployStore(r *testutil.Runtime, d time.Duration) {
	r.Deploy(func(ctx *vertigo.Context) error {
		return testutil.Err(ask.Handle(ctx, func(ctx context.Context, _ int) (string, error) { return "saved", vertigo.Sleep(ctx, d) }))
	})
}

func TestTickersDoNotKeepCloseBusy(t *testing.T) {
	for name, start := range map[string]func(*vertigo.Context){
		"two pollers that overlap": func(ctx *vertigo.Context) {
			poll := func() { _, _ = ask.Request(ctx, 1) }
			ctx.Every(100*time.Millisecond, poll)
			ctx.After(50*time.Millisecond, func() { ctx.Every(100*time.Millisecond, poll) })
		},
		"a producer beside an idle waiter": func(ctx *vertigo.Context) {
			_ = ctx.Post(func() { _, _, _ = future.Recv(ctx, make(chan int)) })
			ctx.Every(50*time.Millisecond, func() { _ = ask.Send(ctx, 1) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
				deployStore(r, 80*time.Millisecond)
				r.Deploy(func(ctx *vertigo.Context) error { start(ctx); return nil })
				time.Sleep(1010 * time.Millisecond)
				testutil.OK(t, r.Close(testutil.Within(t, t.Context(), time.Second)))
			})
		})
	}
}

func TestAStuckDeploymentLeavesTheRestTheirOrder(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		deployStore(r, 20*time.Millisecond)
		var saved atomic.Int64
		testutil.Must(deploy.Verticle(r.Ctx, func() stopFunc {
			return func(ctx context.Context) error {
				for range 2 {
					if _, err := ask.Request(ctx, 1); err != nil {
						return err
					}
					saved.Add(1)
				}
				return nil
			}
		}))
		r.Deploy(func(ctx *vertigo.Context) error {
			return testutil.Err(jobs.Consume(ctx, func(eventbus.Event[int]) { _ = vertigo.Sleep(ctx, time.Hour) }))
		})
		testutil.OK(t, jobs.Send(r.Ctx, 1))
		testutil.Is(t, r.Close(t.Context()), context.DeadlineExceeded)
		testutil.Equal(t, saved.Load(), 2)
	})
}

func TestASleepingTimerCallDoesNotHoldASerialStop(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance(deploy.Serial())
		var naps atomic.Int64
		ctx.After(0, func() {
			for vertigo.Sleep(ctx, time.Second) == nil {
				naps.Add(1)
			}
		})
		time.Sleep(1500 * time.Millisecond)
		testutil.OK(t, d.Undeploy(testutil.Within(t, r.Ctx, 400*time.Millisecond)))
		testutil.Equal(t, naps.Load(), 1)
	})
}
