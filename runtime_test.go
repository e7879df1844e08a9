package vertigo_test

import (
	"context"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestBadOptionsNameTheirCause(t *testing.T) {
	for want, opt := range map[string]vertigo.Option{
		"event loops":       vertigo.WithEventLoops(0),
		"number of workers": vertigo.WithWorkers(-1),
		"internal workers":  vertigo.WithInternalWorkers(0),
		"loop task limit":   vertigo.WithLoopTaskLimit(0),
		"worker task limit": vertigo.WithWorkerTaskLimit(-1),
		"logger":            vertigo.WithLogger(nil),
		"panic handler":     vertigo.WithPanicHandler(nil),
		"blocked handler":   vertigo.WithBlockedHandler(nil),
		"starter":           vertigo.WithGoroutineStarter(nil),
		"actor system":      actor.WithSystem(nil),
		"option is nil":     nil,
	} {
		testutil.Says(t, testutil.Err(vertigo.New(opt)), want)
	}
}

func TestRuntimesDoNotMeet(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		address := eventbus.NewAddress[int, bool]("here")
		second := testutil.New(t)
		testutil.Must(address.Handle(second.Ctx, func(context.Context, int) (bool, error) { return true, nil }))
		r.In(r.Ctx, func() {
			testutil.Equal(t, second.Context(), second.Ctx)
			testutil.Is(t, address.Send(r.Ctx, 1), eventbus.ErrNoHandlers)
			testutil.Equal(t, testutil.Must(address.Request(second.Bind(r.Ctx), 1)), true)
			testutil.Is(t, second.Close(r.Ctx), nil)
		})
		testutil.Is(t, second.Ctx.Err(), context.Canceled)
	})
}

// In real time, so that goleak sees what a program would be left with.
func TestCloseLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	r := testutil.New(t)
	for _, kind := range []deploy.Option{deploy.Instances(3), deploy.Worker(), deploy.MultiThreadedWorker()} {
		r.Deploy(func(ctx *vertigo.Context) error {
			ctx.Every(time.Millisecond, func() { _ = vertigo.Sleep(ctx, time.Hour) })
			ctx.Go(func(work context.Context) error { return vertigo.Sleep(work, time.Hour) })
			ctx.Spawn(func(work context.Context) error {
				_, _, err := future.Recv(work, make(chan int))
				return err
			})
			future.Blocking(ctx, func(call context.Context) (int, error) { return 0, vertigo.Sleep(call, time.Hour) })
			return nil
		}, kind)
	}
	testutil.OK(t, r.Close(t.Context()))
	testutil.Are(t, r.Panics.All())
}
