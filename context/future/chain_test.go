package future_test

import (
	"context"
	"io"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func finished(ctx *vertigo.Context, value int) *future.Future[int] {
	p := future.NewPromise[int](ctx)
	p.Complete(value)
	return p.Future()
}

// chains each give a future of their number of steps.
var chains = map[string]func(ctx *vertigo.Context, steps int) *future.Future[int]{
	"Then, built before the end": func(ctx *vertigo.Context, steps int) *future.Future[int] {
		first := future.NewPromise[int](ctx)
		defer first.Complete(0)
		f := first.Future()
		for range steps {
			f = future.Then(f, func(n int) *future.Future[int] { return finished(ctx, n+1) })
		}
		return f
	},
	"Then, built after the end": func(ctx *vertigo.Context, steps int) *future.Future[int] {
		f := finished(ctx, 0)
		for range steps {
			f = future.Then(f, func(n int) *future.Future[int] { return finished(ctx, n+1) })
		}
		return f
	},
	"recursive Then": func(ctx *vertigo.Context, steps int) *future.Future[int] {
		var step func(int) *future.Future[int]
		step = func(n int) *future.Future[int] {
			if n == steps {
				return finished(ctx, n)
			}
			return future.Then(finished(ctx, n+1), step)
		}
		return step(0)
	},
	"nested Any": func(ctx *vertigo.Context, steps int) *future.Future[int] {
		first, never := future.NewPromise[int](ctx), future.NewPromise[int](ctx).Future()
		defer first.Complete(steps)
		f := first.Future()
		for range steps {
			f = future.Any(f, never)
		}
		return f
	},
	"a listener that adds itself": func(ctx *vertigo.Context, steps int) *future.Future[int] {
		f, last, n := finished(ctx, 0), future.NewPromise[int](ctx), 0
		var listener func(int, error)
		listener = func(int, error) {
			n++
			if n == steps {
				last.Complete(n)
				return
			}
			f.OnComplete(listener)
		}
		f.OnComplete(listener)
		return last.Future()
	},
	"listeners that end promises": func(ctx *vertigo.Context, steps int) *future.Future[int] {
		p := future.NewPromise[int](ctx)
		defer p.Complete(0)
		for range steps {
			next := future.NewPromise[int](ctx)
			p.Future().OnComplete(func(n int, _ error) { next.Complete(n + 1) })
			p = next
		}
		return p.Future()
	},
}

// A small limit on the stack shows in 20,000 steps what the usual one would in millions.
func TestChainsOfAnyLengthEnd(t *testing.T) {
	const steps = 20_000
	defer debug.SetMaxStack(debug.SetMaxStack(2 << 20))
	for name, chain := range chains {
		t.Run(name, func(t *testing.T) {
			testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
				r.In(r.Ctx, func() { testutil.Equal(t, testutil.Must(chain(r.Ctx, steps).Await(r.Ctx)), steps) })
				testutil.Equal(t, testutil.Must(chain(nil, steps).Await(r.Ctx)), steps)
			})
		})
	}
}

func TestLongChainsAndLoopsOfAwaitLetOthersRun(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ended, cancel := context.WithCancel(r.Ctx)
		cancel()
		done, open := finished(r.Ctx, 0), future.NewPromise[int](r.Ctx).Future()
		for _, step := range []func(){
			func() { _, _ = done.Await(r.Ctx) },
			func() { _, _ = open.Await(ended) },
			func() { _, _, _ = future.Recv(ended, make(chan int)) },
			func() { _, _ = chains["a listener that adds itself"](r.Ctx, 5000).Await(ended) },
		} {
			r.In(r.Ctx, func() {
				interrupted := false
				testutil.Is(t, r.Ctx.Post(func() { interrupted = true }), nil)
				for i := 0; i < 1000 && !interrupted; i++ {
					step()
				}
				testutil.Equal(t, interrupted, true)
			})
		}
	})
}

func TestADeepListenerMayAwaitWhatItSetsOff(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var descend func(int) *future.Future[int]
		descend = func(n int) *future.Future[int] {
			if n == 1100 {
				return finished(nil, n)
			}
			return finished(nil, testutil.Must(future.Then(finished(nil, n+1), descend).Await(r.Ctx)))
		}
		testutil.Equal(t, testutil.Must(descend(0).Await(r.Ctx)), 1100)
	})
}

func TestALoserKeepsNothingAndIsNotKept(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		longLived, failure := future.NewPromise[int](r.Ctx), future.NewPromise[int](r.Ctx)
		failure.Fail(io.EOF)
		winner, loser := future.NewPromise[int](r.Ctx), future.NewPromise[int](r.Ctx)
		late := weak.Make(future.Any(longLived.Future(), winner.Future(), loser.Future()))
		early := weak.Make(future.Any(finished(r.Ctx, 1), longLived.Future()))
		all := future.All(longLived.Future(), failure.Future())
		testutil.Is(t, testutil.Err(all.Await(r.Ctx)), io.EOF)
		failed, dropped := weak.Make(all), weak.Make(loser)
		winner.Complete(1)
		runtime.GC()
		testutil.Are(t, []bool{late.Value() == nil, early.Value() == nil, failed.Value() == nil, dropped.Value() == nil}, true, true, true, true)
		longLived.Fail(io.EOF)
		time.Sleep(time.Minute)
		testutil.Equal(t, r.Log(), "") // it was asked for
	})
}

func TestNoListenerIsLostToAnotherThatWaitsOrExits(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var heard testutil.List[string]
		first, second := future.NewPromise[int](r.Ctx), future.NewPromise[int](r.Ctx)
		future.Any(first.Future()).OnComplete(func(int, error) {
			testutil.Is(t, testutil.Err(second.Future().Await(r.Ctx)), nil)
			heard.Add("derived")
		})
		first.Future().OnComplete(func(int, error) { second.Complete(2) })
		testutil.OK(t, r.Ctx.Post(func() { first.Complete(1) }))
		synctest.Wait()

		loose := future.NewPromise[int](nil)
		loose.Future().OnComplete(func(int, error) { runtime.Goexit() })
		loose.Future().OnComplete(func(int, error) { heard.Add("after Goexit") })
		testutil.OK(t, r.Ctx.Post(func() { loose.Complete(1) }))
		synctest.Wait()
		testutil.Are(t, heard.All(), "derived", "after Goexit")
	})
}
