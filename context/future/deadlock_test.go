package future_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

func TestAnOrderedFunctionThatAwaitsItsOwnOrderFails(t *testing.T) {
	type intFuture = *future.Future[int]
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		for _, opts := range [][]future.Option{nil, {future.InQueue(new(scheduler.Queue))}} {
			later := func(int) intFuture { return future.Blocking(r.Ctx, nap, opts...) }
			soon := func(err error) intFuture { return completed(r.Ctx, 1, err, time.Second) }
			all := func(inputs ...intFuture) intFuture {
				return future.Then(future.All(inputs...), func([]int) intFuture { return finished(r.Ctx, 1) })
			}
			for name, c := range map[string]struct {
				make  func() intFuture
				takes time.Duration
				stuck bool
			}{
				"directly":                 {func() intFuture { return later(0) }, 0, true},
				"All":                      {func() intFuture { return all(soon(nil), later(0)) }, 0, true},
				"Any of two such":          {func() intFuture { return future.Any(later(0), later(0)) }, 0, true},
				"Any of one twice":         {func() intFuture { f := later(0); return future.Any(f, f) }, 0, true},
				"Any whose other fails":    {func() intFuture { return future.Any(later(0), soon(io.EOF)) }, time.Second, true},
				"Then makes the call":      {func() intFuture { return future.Then(soon(nil), later) }, time.Second, true},
				"Any whose other succeeds": {func() intFuture { return future.Any(later(0), soon(nil)) }, time.Second, false},
				"Any outlasts a stuck All": {func() intFuture {
					return future.Any(all(later(0), soon(io.EOF)), completed(r.Ctx, 1, nil, time.Minute))
				}, time.Minute, false},
				"another order": {func() intFuture { return future.Blocking(r.NewContext(), nap) }, time.Second, false},
				"no order":      {func() intFuture { return future.BlockingUnordered(r.Ctx, nap) }, time.Second, false},
			} {
				var inner intFuture
				began := time.Now()
				_, err := future.Blocking(r.Ctx, func(ctx context.Context) (int, error) {
					inner = c.make()
					return inner.Await(testutil.Within(t, ctx, time.Hour))
				}, opts...).Await(r.Ctx)
				if took := time.Since(began); took != c.takes || (err != nil) != c.stuck {
					t.Errorf("%s: got %v after %v", name, err, took)
				} else if c.stuck {
					testutil.Says(t, err, "deadlock", "another ordered call")
				}
				testutil.Equal(t, testutil.Must(inner.Await(r.Ctx)), 1) // what was started still runs
				time.Sleep(time.Minute)
			}
		}
	})
}

func TestAFunctionInAQueueMayAwaitOnlyEarlierCalls(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		queue, outcomes := new(scheduler.Queue), make(chan error, 2)
		earlier := future.Blocking(r.Ctx, nap, future.InQueue(queue))
		testutil.OK(t, queue.Submit(testutil.Must(scheduler.Workers(r.Ctx)), func() {
			outcomes <- testutil.Err(earlier.Await(r.Ctx))
			outcomes <- testutil.Err(future.Blocking(r.Ctx, nap, future.InQueue(queue)).Await(r.Ctx))
		}))
		testutil.OK(t, testutil.Receive(t, outcomes))
		testutil.Says(t, testutil.Receive(t, outcomes), "deadlock")
	})
}
