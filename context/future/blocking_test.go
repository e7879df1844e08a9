package future_test

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

func nap(context.Context) (int, error) {
	time.Sleep(time.Second)
	return 1, nil
}

func TestOrderedCallsKeepTheirOrderAcrossPools(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		pool := testutil.Must(scheduler.OpenPool(r.Ctx, "disk", 4))
		var order []int
		var last *future.Future[int]
		for i := range 200 {
			opts := [][]future.Option{nil, {future.OnPool(pool)}}[i%2]
			last = future.Blocking(r.Ctx, func(context.Context) (int, error) {
				order = append(order, i)
				return i, nil
			}, opts...)
		}
		testutil.Equal(t, testutil.Must(last.Await(r.Ctx)), 199)
		testutil.Are(t, order, testutil.Count(200)...)
	})
}

func TestWhichCallsWaitForEachOther(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		other, queue := r.NewContext(), new(scheduler.Queue)
		takes := func(d time.Duration, calls ...*future.Future[int]) {
			t.Helper()
			testutil.Takes(t, d, func() { testutil.Must(future.All(calls...).Await(r.Ctx)) })
		}
		takes(2*time.Second, future.Blocking(r.Ctx, nap), future.Blocking(r.Ctx, nap))
		takes(time.Second, future.Blocking(r.Ctx, nap), future.Blocking(other, nap))
		takes(time.Second, future.Blocking(r.Ctx, nap), future.Blocking(r.Ctx, nap, future.InQueue(queue)))
		takes(2*time.Second, future.Blocking(other, nap, future.InQueue(queue)), future.Blocking(r.Ctx, nap, future.InQueue(queue)))
		takes(2*time.Second, future.BlockingUnordered(r.Ctx, nap), future.BlockingUnordered(r.Ctx, nap), future.BlockingUnordered(r.Ctx, nap))
		takes(time.Second, future.Go(r.Ctx, nap), future.Go(r.Ctx, nap), future.Go(r.Ctx, nap))
	}, vertigo.WithWorkers(2))
}

func TestABlockingFunctionIsNotATask(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		r.In(ctx, func() {
			where, err := future.Blocking(ctx, func(context.Context) (string, error) {
				runtime.LockOSThread() // and never unlocked, as some libraries do
				return fmt.Sprint(vertigo.Current() == ctx, ctx.InTask(), vertigo.OnWorker()), vertigo.Sleep(ctx, time.Second)
			}).Await(ctx)
			testutil.Is(t, err, nil)
			testutil.Equal(t, where, "true false true")
		})
	}, vertigo.WithWorkers(1))
}

func TestABlockingPanicFailsTheFutureAndFreesTheQueue(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		panicked := future.Blocking(r.Ctx, func(context.Context) (int, error) { panic(io.EOF) })
		exited := future.Blocking(r.Ctx, func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
		testutil.Must(future.Blocking(r.Ctx, nap).Await(r.Ctx))
		testutil.Is(t, testutil.Err(panicked.Await(r.Ctx)), io.EOF)
		testutil.Says(t, testutil.Err(exited.Await(r.Ctx)), "Goexit")
		testutil.Equal(t, r.Panics.Len(), 2)
	}, vertigo.WithWorkers(1))
}

func TestUndeployInterruptsAndAwaitsBlockingCalls(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance()
		running := future.Blocking(context.WithoutCancel(ctx), func(call context.Context) (int, error) {
			<-call.Done()
			return nap(call)
		})
		future.Blocking(ctx, nap)
		synctest.Wait()
		testutil.Takes(t, 1500*time.Millisecond, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
		testutil.Equal(t, testutil.Must(running.Await(r.Ctx)), 1)
		testutil.Has(t, r.Log(), "the blocking call was not made")
		testutil.Is(t, testutil.Err(future.Blocking(ctx, nap).Await(r.Ctx)), vertigo.ErrClosed)
	})
}

func TestBadBlockingCallsFail(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		closed := testutil.Must(scheduler.OpenPool(r.Ctx, "closed", 1))
		testutil.OK(t, closed.Close())
		for want, f := range map[string]*future.Future[int]{
			"Runtime.Bind":    future.Blocking(context.Background(), nap),
			"function is nil": future.Blocking[int](r.Ctx, nil),
			"pool is nil":     future.Blocking(r.Ctx, nap, future.OnPool(nil)),
			"pool is closed":  future.Blocking(r.Ctx, nap, future.OnPool(closed)),
			"takes no queue":  future.BlockingUnordered(r.Ctx, nap, future.InQueue(new(scheduler.Queue))),
			"neither a pool":  future.Go(r.Ctx, nap, future.OnPool(closed)),
		} {
			testutil.Says(t, testutil.Err(f.Await(r.Ctx)), want)
		}
	})
}
