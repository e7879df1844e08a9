package context_test

import (
	"bytes"
	std "context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestTasksKeepTheirOrderAndNeverOverlap(t *testing.T) {
	for _, kind := range [][]deploy.Option{nil, {deploy.Worker()}} {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			ctx, _ := r.Instance(kind...)
			seen := map[int][]int{} // unguarded, so the race detector sees any overlap
			var senders sync.WaitGroup
			for sender := range 4 {
				senders.Go(func() {
					for i := range 2000 {
						testutil.Is(t, ctx.Post(func() { seen[sender] = append(seen[sender], i) }), nil)
					}
				})
			}
			senders.Wait()
			r.In(ctx, func() {
				for sender := range 4 {
					testutil.Are(t, seen[sender], testutil.Count(2000)...)
				}
			})
		})
	}
}

// Each post races with the lane going idle after the last; a lost wake-up would deadlock the bubble.
func TestGoingIdleAgainstAPush(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		ran := 0
		for range 5000 {
			r.In(ctx, func() { ran++ })
		}
		testutil.Equal(t, ran, 5000)
	})
}

func TestAPostFromTheLoopFollowsOneFromOutsideThatCameFirst(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var order testutil.List[string]
		posted := make(chan struct{})
		testutil.OK(t, r.Ctx.Post(func() {
			<-posted
			testutil.Is(t, r.Ctx.Post(func() { order.Add("inside") }), nil)
		}))
		synctest.Wait()
		testutil.OK(t, r.Ctx.Post(func() { order.Add("outside") }))
		close(posted)
		synctest.Wait()
		testutil.Are(t, order.All(), "outside", "inside")
	})
}

func TestPostQueuesAndExecuteDoesNot(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var order testutil.List[string]
		r.In(r.Ctx, func() {
			testutil.Is(t, r.Ctx.Post(func() { order.Add("posted") }), nil)
			testutil.Is(t, r.Ctx.Execute(func() { order.Add("executed") }), nil)
			order.Add("caller")
		})
		testutil.OK(t, r.Ctx.Execute(func() { order.Add(fmt.Sprint("in task ", r.Ctx.InTask())) }))
		synctest.Wait()
		testutil.Are(t, order.All(), "executed", "caller", "posted", "in task true")
		testutil.Says(t, r.Ctx.Post(nil), "nil")
	})
}

func TestCodeKnowsWhereItRuns(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		testutil.Equal(t, context.Current(), nil)
		testutil.Equal(t, context.OnLoop() || context.OnWorker() || ctx.InTask(), false)
		testutil.Panics(t, ctx.MustBeInTask)
		r.In(ctx, func() {
			ctx.MustBeInTask()
			testutil.Equal(t, context.Current(), ctx)
			testutil.Equal(t, r.Context(), ctx)
			testutil.Equal(t, context.OnLoop(), ctx.Kind() == context.EventLoop)
			testutil.Equal(t, context.OnWorker(), kind != nil)
			testutil.Equal(t, r.Ctx.InTask(), false)
			inner := make(chan *context.Context)
			go func() { inner <- context.Current() }()
			testutil.Equal(t, <-inner, nil)
		})
		testutil.Equal(t, r.Panics.Len(), 0)
		testutil.Equal(t, context.FromContext(testutil.Within(t, ctx, time.Second)), ctx)
		testutil.Equal(t, context.FromContext(std.Background()), nil)
	})
	testutil.Run(t, func(_ *testing.T, r *testutil.Runtime) { r.Ctx.MustBeInTask() }, vertigo.WithoutTaskChecks())
}

func TestMultiThreadedTasksOverlap(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, _ := r.Instance(deploy.MultiThreadedWorker())
		var tasks sync.WaitGroup
		testutil.Takes(t, 2*time.Second, func() {
			for range 8 {
				tasks.Add(1)
				testutil.OK(t, ctx.Post(func() { time.Sleep(time.Second); tasks.Done() }))
			}
			tasks.Wait()
		})
	}, vertigo.WithWorkers(4))
}

func TestABusyContextDoesNotStarveItsNeighbour(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		busy, _ := r.Instance(kind...)
		neighbour, _ := r.Instance(kind...)
		var stop atomic.Bool
		var again func()
		again = func() {
			if !stop.Load() {
				_ = busy.Post(again) // it fails only once the test is over
			}
		}
		again()
		r.In(neighbour, func() { stop.Store(true) })
		testutil.Equal(t, stop.Load(), true)
	}, vertigo.WithEventLoops(1), vertigo.WithWorkers(1))
}

func TestAWaitFreesTheContextAndItsLoopOrSlot(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		var tasks sync.WaitGroup
		testutil.Takes(t, time.Minute, func() {
			for range 500 {
				tasks.Add(1)
				testutil.OK(t, ctx.Post(func() {
					defer tasks.Done()
					testutil.Is(t, context.Sleep(std.Background(), time.Minute), nil) // the place decides, not the ctx
					testutil.Equal(t, ctx.InTask(), true)
				}))
			}
			tasks.Wait()
		})
	}, vertigo.WithEventLoops(1), vertigo.WithWorkers(1))
}

func TestSleepEndsWithEitherContext(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, d := r.Instance(kind...)
		testutil.Is(t, context.Sleep(testutil.Within(t, ctx, time.Second), time.Hour), std.DeadlineExceeded)
		r.In(ctx, func() {
			testutil.Is(t, context.Sleep(testutil.Within(t, ctx, time.Second), time.Hour), std.DeadlineExceeded)
		})

		var ended testutil.List[error]
		testutil.OK(t, ctx.Post(func() { ended.Add(context.Sleep(std.Background(), math.MaxInt64)) }))
		synctest.Wait()
		testutil.Takes(t, 0, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
		testutil.Is(t, errors.Join(ended.All()...), std.Canceled)
	})
}

func TestDataConfigurationAndIdentity(t *testing.T) {
	type config struct {
		Hosts []string
		Port  int
	}
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		given := map[string]any{"Hosts": []string{"a"}}
		var instances testutil.List[*context.Context]
		d := r.Deploy(func(ctx *context.Context) error {
			instances.Add(ctx)
			return nil
		}, deploy.Instances(3), deploy.Config(given))
		given["Port"] = 1

		indexes := map[int]bool{}
		for _, ctx := range instances.All() {
			got := config{Port: 80}
			testutil.OK(t, ctx.Config(&got))
			testutil.Equal(t, fmt.Sprint(got), "{[a] 80}")
			got.Hosts[0] = "changed"
			index, count := ctx.Instance()
			indexes[index] = true
			testutil.Equal(t, count, 3)
			testutil.Equal(t, ctx.DeploymentID(), d.ID())
			testutil.Says(t, ctx.Config(new(int)), "configuration")
			_, shared := ctx.Get("key")
			testutil.Equal(t, shared, false)
			ctx.Put("key", index)
		}
		testutil.Equal(t, len(indexes), 3)
		first := instances.All()[0]
		testutil.Are(t, []bool{first.Remove("key"), first.Remove("key")}, true, false)
		testutil.Are(t, first.Args(), "x", "y")
		testutil.OK(t, r.Ctx.Config(new(config)))
		testutil.Equal(t, r.Ctx.DeploymentID(), "")
	}, vertigo.WithArgs("x", "y"))
}

func TestPanicsAndGoexitGoUpTheChain(t *testing.T) {
	for _, fault := range []func(){func() { panic("boom") }, func() { runtime.Goexit() }} {
		testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
			ctx, _ := r.Instance(kind...)
			r.In(ctx, fault)
			r.In(ctx, func() { _ = context.Sleep(ctx, time.Second); fault() })
			synctest.Wait()
			testutil.Equal(t, r.Panics.Len(), 2)
			testutil.Says(t, r.Panics.All()[0], "context_test.go")

			var own testutil.List[error]
			ctx.OnPanic(own.Add)
			r.In(ctx, fault)
			ctx.Spawn(func(std.Context) error { fault(); return nil })
			ctx.Go(func(std.Context) error { fault(); return nil })
			synctest.Wait()
			testutil.Equal(t, own.Len(), 3)

			ctx.OnPanic(func(error) { fault() })
			r.In(ctx, func() { panic("first") })
			synctest.Wait()
			testutil.Has(t, r.Log(), "the panic handler failed", "first")
			r.In(ctx, func() {})
		}, vertigo.WithEventLoops(1), vertigo.WithWorkers(1))
	}
}

func TestAPanicWithNoHandlerIsLogged(t *testing.T) {
	var log bytes.Buffer
	rt := testutil.Must(vertigo.New(vertigo.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))))
	testutil.OK(t, rt.Context().Post(func() { panic("boom") }))
	testutil.OK(t, rt.Close(t.Context()))
	testutil.Has(t, log.String(), "boom", "context_test.go")
}

func TestBackgroundWorkIsCancelledAndJoined(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, d := r.Instance(kind...)
		var events testutil.List[string]
		ctx.Spawn(func(work std.Context) error {
			defer events.Add(fmt.Sprint("spawned ", ctx.InTask()))
			return context.Sleep(work, time.Hour)
		})
		ctx.Go(func(work std.Context) error {
			<-work.Done()
			time.Sleep(time.Second)
			events.Add(fmt.Sprint("goroutine ", ctx.InTask()))
			return work.Err()
		})
		ctx.Go(func(std.Context) error { return io.ErrUnexpectedEOF })
		ctx.OnClose(func(std.Context) error { events.Add("hook"); return nil })
		synctest.Wait()
		testutil.Takes(t, time.Second, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
		testutil.Are(t, events.All(), "spawned true", "goroutine false", "hook")
		testutil.Are(t, r.Panics.All(), io.ErrUnexpectedEOF)
	})
}

func TestCloseHooksRunNewestFirstWhateverTheyDo(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, d := r.Instance(kind...)
		var ran testutil.List[int]
		for i, act := range []func(std.Context) error{
			func(hook std.Context) error { return context.Sleep(hook, time.Second) },
			func(std.Context) error { panic("boom") },
			func(std.Context) error { runtime.Goexit(); return nil },
			func(std.Context) error { return errors.New("disk full") },
			func(hook std.Context) error {
				return testutil.Err(future.Blocking(hook, func(c std.Context) (int, error) { return 0, c.Err() }).Await(hook))
			},
		} {
			ctx.OnClose(func(hook std.Context) error { ran.Add(i); return act(hook) })
		}
		ctx.OnClose(func(std.Context) error { ran.Add(-1); return nil })()
		testutil.Takes(t, time.Second, func() { testutil.OK(t, d.Undeploy(r.Ctx)) })
		testutil.Are(t, ran.All(), 4, 3, 2, 1, 0)
		testutil.Equal(t, r.Panics.Len(), 2)
		testutil.Equal(t, strings.Count(r.Log(), "a close hook failed"), 1)
	})
}

func TestAClosedContextAcceptsNothing(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance()
		derived := testutil.Within(t, ctx, time.Hour)
		testutil.OK(t, d.Undeploy(r.Ctx))
		<-ctx.Done()
		testutil.Is(t, derived.Err(), std.Canceled)
		never := func() { t.Error("it ran on a closed context") }
		testutil.Is(t, ctx.Post(never), context.ErrClosed)
		testutil.Is(t, ctx.Execute(never), context.ErrClosed)
		testutil.Equal(t, ctx.After(time.Second, never).Stop() || ctx.Every(time.Second, never).Stop(), false)
		ctx.Go(func(std.Context) error { never(); return nil })
		ran := false
		ctx.OnClose(func(std.Context) error { ran = true; return nil })
		testutil.Equal(t, ran, true)
		testutil.Has(t, r.Log(), "background work was not started")
	})
}
