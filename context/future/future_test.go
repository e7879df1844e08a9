package future_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func completed[T any](ctx *vertigo.Context, value T, err error, after time.Duration) *future.Future[T] {
	p := future.NewPromise[T](ctx)
	ctx.After(after, func() {
		if err != nil {
			p.Fail(err)
		}
		p.Complete(value)
	})
	return p.Future()
}

func TestAPromiseEndsOnceAndTellsEachListenerInOrder(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		p := future.NewPromise[int](r.Ctx)
		var heard testutil.List[string]
		listen := func(name string, then func()) {
			p.Future().OnComplete(func(v int, err error) {
				heard.Add(fmt.Sprint(name, v, err, r.Ctx.InTask()))
				then()
			})
		}
		listen("a", func() { panic("boom") })
		listen("b", runtime.Goexit)
		listen("c", func() {})
		testutil.Are(t, []bool{p.Complete(7), p.Complete(8), p.Fail(io.EOF)}, true, false, false)
		listen("d", func() {})
		synctest.Wait()
		testutil.Are(t, heard.All(), "a7 <nil> true", "b7 <nil> true", "c7 <nil> true", "d7 <nil> true")
		testutil.Equal(t, r.Panics.Len(), 2)
		r.In(r.Ctx, func() {
			listen("e", func() {})
			testutil.Equal(t, heard.Len(), 5) // on the spot
		})
	})
}

func TestAWokenTaskGoesAheadOfThoseNotBegun(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var order testutil.List[string]
		p, release := future.NewPromise[string](r.Ctx), make(chan struct{})
		testutil.OK(t, r.Ctx.Post(func() { order.Add(testutil.Must(p.Future().Await(r.Ctx))) }))
		testutil.OK(t, r.Ctx.Post(func() {
			testutil.Is(t, r.Ctx.Post(func() { order.Add("queued") }), nil)
			<-release
			order.Add("running")
		}))
		synctest.Wait()
		p.Complete("woken")
		close(release)
		synctest.Wait()
		testutil.Are(t, order.All(), "running", "woken", "queued")
	})
}

func TestGivingUpLeavesTheFutureAlone(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		f := completed(r.Ctx, 7, nil, time.Minute)
		r.In(r.Ctx, func() {
			testutil.Is(t, testutil.Err(f.Await(testutil.Within(t, r.Ctx, time.Second))), context.DeadlineExceeded)
		})
		testutil.Equal(t, testutil.Must(f.Await(context.Background())), 7)
	})
}

func TestEveryFutureEndsWithItsContext(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance()
		var heard testutil.List[error]
		future.NewPromise[int](ctx).Future().OnComplete(func(_ int, err error) { heard.Add(err) })
		go func() { heard.Add(testutil.Err(future.NewPromise[int](ctx).Future().Await(context.Background()))) }()
		unobserved := future.NewPromise[int](ctx).Future()
		synctest.Wait()
		testutil.OK(t, d.Undeploy(r.Ctx))
		synctest.Wait()
		heard.Add(testutil.Err(unobserved.Await(context.Background())))
		testutil.Are(t, heard.All(), vertigo.ErrClosed, vertigo.ErrClosed, vertigo.ErrClosed)
	})
}

func TestAFailureThatNobodyAsksForIsLogged(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		asked := future.NewPromise[int](r.Ctx)
		asked.Fail(errors.New("asked for"))
		future.NewPromise[int](r.Ctx).Fail(errors.New("forgotten"))
		testutil.Says(t, testutil.Err(asked.Future().Await(r.Ctx)), "asked for")
		time.Sleep(time.Minute)
		future.NewPromise[int](r.Ctx).Fail(errors.New("at the close"))
		testutil.OK(t, r.Close(t.Context()))
		testutil.Has(t, r.Log(), "forgotten", "at the close")
		testutil.Equal(t, strings.Count(r.Log(), "\n"), 2)
	})
}

func TestCombinators(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ok := func(v int, after time.Duration) *future.Future[int] { return completed(r.Ctx, v, nil, after) }
		bad := func(err error, after time.Duration) *future.Future[int] { return completed(r.Ctx, 0, err, after) }
		double := func(v int) *future.Future[int] { return ok(2*v, time.Second) }

		testutil.Are(t, testutil.Must(future.All(ok(1, time.Minute), ok(2, time.Second)).Await(r.Ctx)), 1, 2)
		testutil.Takes(t, time.Second, func() {
			testutil.Is(t, testutil.Err(future.All(ok(1, time.Minute), bad(io.EOF, time.Second)).Await(r.Ctx)), io.EOF)
		})
		testutil.Equal(t, testutil.Must(future.Any(bad(io.EOF, 1), ok(1, time.Minute), ok(2, time.Second)).Await(r.Ctx)), 2)
		testutil.Is(t, testutil.Err(future.Any(bad(io.ErrNoProgress, 2), bad(io.EOF, 1)).Await(r.Ctx)), io.ErrNoProgress)
		testutil.Are(t, testutil.Must(future.All[int]().Await(r.Ctx)))
		testutil.OK(t, testutil.Err(future.Any[int]().Await(r.Ctx)))
		testutil.Says(t, testutil.Err(future.All(ok(1, 1), nil).Await(r.Ctx)), "nil")

		testutil.Equal(t, testutil.Must(future.Then(ok(4, 1), double).Await(r.Ctx)), 8)
		testutil.Is(t, testutil.Err(future.Then(bad(io.EOF, 1), double).Await(r.Ctx)), io.EOF)
		testutil.Says(t, testutil.Err(future.Then(ok(4, 1), func(int) *future.Future[int] { panic("boom") }).Await(r.Ctx)), "boom")
		testutil.Says(t, testutil.Err(future.Then(ok(4, 1), func(int) *future.Future[int] { return nil }).Await(r.Ctx)), "nil")
	})
}

func TestRecvSuspendsAndLosesNothing(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ch := make(chan int)
		go func() {
			defer close(ch)
			for i := range 500 {
				time.Sleep(time.Millisecond) // each value races with a deadline
				ch <- i
			}
		}()
		ticks := 0
		r.Ctx.Every(100*time.Millisecond, func() { ticks++ })
		r.In(r.Ctx, func() {
			var got []int
			for {
				v, ok, err := future.Recv(testutil.Within(t, r.Ctx, time.Millisecond), ch)
				if ok {
					got = append(got, v)
				} else if err == nil {
					break
				}
			}
			testutil.Are(t, got, testutil.Count(500)...)
			testutil.Equal(t, ticks >= 4, true)
		})
		_, _, err := future.Recv(testutil.Within(t, r.Ctx, time.Second), make(chan int))
		testutil.Is(t, err, context.DeadlineExceeded)
	})
}

func TestAListenerThatWaitsHoldsUpNoOther(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		first, second := completed(r.Ctx, 1, nil, time.Second), future.NewPromise[int](r.Ctx)
		var sum atomic.Int64
		first.OnComplete(func(v int, _ error) { sum.Store(int64(v + testutil.Must(second.Future().Await(r.Ctx)))) })
		first.OnComplete(func(int, error) { second.Complete(2) })
		time.Sleep(time.Minute)
		testutil.Equal(t, sum.Load(), 3)
	})
}

func TestOutcomesOutliveTheirContext(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance()
		f := completed(ctx, 1, nil, 0)
		synctest.Wait()
		testutil.OK(t, d.Undeploy(r.Ctx))
		later := completed(r.Ctx, 2, nil, time.Second)
		testutil.Are(t, testutil.Must(future.All(f, later).Await(r.Ctx)), 1, 2)
		testutil.Equal(t, testutil.Must(future.Then(f, func(int) *future.Future[int] { return later }).Await(r.Ctx)), 2)
	})
}

func TestAListenerAgainstAWaiterThatGivesUp(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance()
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		var heard atomic.Int64
		for range 3000 {
			f := future.NewPromise[int](ctx).Future()
			go func() { testutil.Is(t, testutil.Err(f.Await(cancelled)), context.Canceled) }()
			f.OnComplete(func(int, error) { heard.Add(1) })
		}
		synctest.Wait()
		testutil.OK(t, d.Undeploy(r.Ctx))
		testutil.Equal(t, heard.Load(), 3000)
	})
}

func TestRecvFromAFullChannelLetsOthersRun(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ready, received := make(chan int), 0
		close(ready)
		r.In(r.Ctx, func() {
			interrupted := false
			testutil.Is(t, r.Ctx.Post(func() { interrupted = true }), nil)
			for ; !interrupted && received < 1000; received++ {
				_, _, _ = future.Recv(r.Ctx, ready)
			}
		})
		testutil.Equal(t, received < 100, true)
	})
}
