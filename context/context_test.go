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
	"github.com/vertigo/vertigo/internal/rig"
)

func TestTasksKeepTheirOrderAndNeverOverlap(t *testing.T) {
	for _, kind := range [][]deploy.Option{nil, {deploy.Worker()}} {
		rig.Run(t, func(t *testing.T, r *rig.Rig) {
			ctx, _ := r.Instance(kind...)
			seen := map[int][]int{} // unguarded, so the race detector sees any overlap
			var senders sync.WaitGroup
			for sender := range 4 {
				senders.Go(func() {
					for i := range 2000 {
						rig.Is(t, ctx.Post(func() { seen[sender] = append(seen[sender], i) }), nil)
					}
				})
			}
			senders.Wait()
			r.In(ctx, func() {
				for sender := range 4 {
					rig.Are(t, seen[sender], rig.Count(2000)...)
				}
			})
		})
	}
}

// Each post races with the lane going idle after the last; a lost wake-up would deadlock the bubble.
func TestGoingIdleAgainstAPush(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		ran := 0
		for range 5000 {
			r.In(ctx, func() { ran++ })
		}
		rig.Equal(t, ran, 5000)
	})
}

func TestAPostFromTheLoopFollowsOneFromOutsideThatCameFirst(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var order rig.List[string]
		posted := make(chan struct{})
		rig.OK(t, r.Ctx.Post(func() {
			<-posted
			rig.Is(t, r.Ctx.Post(func() { order.Add("inside") }), nil)
		}))
		synctest.Wait()
		rig.OK(t, r.Ctx.Post(func() { order.Add("outside") }))
		close(posted)
		synctest.Wait()
		rig.Are(t, order.All(), "outside", "inside")
	})
}

func TestPostQueuesAndExecuteDoesNot(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var order rig.List[string]
		r.In(r.Ctx, func() {
			rig.Is(t, r.Ctx.Post(func() { order.Add("posted") }), nil)
			rig.Is(t, r.Ctx.Execute(func() { order.Add("executed") }), nil)
			order.Add("caller")
		})
		rig.OK(t, r.Ctx.Execute(func() { order.Add(fmt.Sprint("in task ", r.Ctx.InTask())) }))
		synctest.Wait()
		rig.Are(t, order.All(), "executed", "caller", "posted", "in task true")
		rig.Says(t, r.Ctx.Post(nil), "nil")
	})
}

func TestCodeKnowsWhereItRuns(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		rig.Equal(t, context.Current(), nil)
		rig.Equal(t, context.OnLoop() || context.OnWorker() || ctx.InTask(), false)
		rig.Panics(t, ctx.MustBeInTask)
		r.In(ctx, func() {
			ctx.MustBeInTask()
			rig.Equal(t, context.Current(), ctx)
			rig.Equal(t, r.Context(), ctx)
			rig.Equal(t, context.OnLoop(), ctx.Kind() == context.EventLoop)
			rig.Equal(t, context.OnWorker(), kind != nil)
			rig.Equal(t, r.Ctx.InTask(), false)
			inner := make(chan *context.Context)
			go func() { inner <- context.Current() }()
			rig.Equal(t, <-inner, nil)
		})
		rig.Equal(t, r.Panics.Len(), 0)
		rig.Equal(t, context.FromContext(rig.Within(t, ctx, time.Second)), ctx)
		rig.Equal(t, context.FromContext(std.Background()), nil)
	})
	rig.Run(t, func(_ *testing.T, r *rig.Rig) { r.Ctx.MustBeInTask() }, vertigo.WithoutTaskChecks())
}

func TestMultiThreadedTasksOverlap(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		ctx, _ := r.Instance(deploy.MultiThreadedWorker())
		var tasks sync.WaitGroup
		rig.Takes(t, 2*time.Second, func() {
			for range 8 {
				tasks.Add(1)
				rig.OK(t, ctx.Post(func() { time.Sleep(time.Second); tasks.Done() }))
			}
			tasks.Wait()
		})
	}, vertigo.WithWorkers(4))
}

func TestABusyContextDoesNotStarveItsNeighbour(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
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
		rig.Equal(t, stop.Load(), true)
	}, vertigo.WithEventLoops(1), vertigo.WithWorkers(1))
}

func TestAWaitFreesTheContextAndItsLoopOrSlot(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		var tasks sync.WaitGroup
		rig.Takes(t, time.Minute, func() {
			for range 500 {
				tasks.Add(1)
				rig.OK(t, ctx.Post(func() {
					defer tasks.Done()
					rig.Is(t, context.Sleep(std.Background(), time.Minute), nil) // the place decides, not the ctx
					rig.Equal(t, ctx.InTask(), true)
				}))
			}
			tasks.Wait()
		})
	}, vertigo.WithEventLoops(1), vertigo.WithWorkers(1))
}

func TestSleepEndsWithEitherContext(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		ctx, d := r.Instance(kind...)
		rig.Is(t, context.Sleep(rig.Within(t, ctx, time.Second), time.Hour), std.DeadlineExceeded)
		r.In(ctx, func() { rig.Is(t, context.Sleep(rig.Within(t, ctx, time.Second), time.Hour), std.DeadlineExceeded) })

		var ended rig.List[error]
		rig.OK(t, ctx.Post(func() { ended.Add(context.Sleep(std.Background(), math.MaxInt64)) }))
		synctest.Wait()
		rig.Takes(t, 0, func() { rig.OK(t, d.Undeploy(r.Ctx)) })
		rig.Is(t, errors.Join(ended.All()...), std.Canceled)
	})
}

func TestDataConfigurationAndIdentity(t *testing.T) {
	type config struct {
		Hosts []string
		Port  int
	}
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		given := map[string]any{"Hosts": []string{"a"}}
		var instances rig.List[*context.Context]
		d := r.Deploy(func(ctx *context.Context) error {
			instances.Add(ctx)
			return nil
		}, deploy.Instances(3), deploy.Config(given))
		given["Port"] = 1

		indexes := map[int]bool{}
		for _, ctx := range instances.All() {
			got := config{Port: 80}
			rig.OK(t, ctx.Config(&got))
			rig.Equal(t, fmt.Sprint(got), "{[a] 80}")
			got.Hosts[0] = "changed"
			index, count := ctx.Instance()
			indexes[index] = true
			rig.Equal(t, count, 3)
			rig.Equal(t, ctx.DeploymentID(), d.ID())
			rig.Says(t, ctx.Config(new(int)), "configuration")
			_, shared := ctx.Get("key")
			rig.Equal(t, shared, false)
			ctx.Put("key", index)
		}
		rig.Equal(t, len(indexes), 3)
		first := instances.All()[0]
		rig.Are(t, []bool{first.Remove("key"), first.Remove("key")}, true, false)
		rig.Are(t, first.Args(), "x", "y")
		rig.OK(t, r.Ctx.Config(new(config)))
		rig.Equal(t, r.Ctx.DeploymentID(), "")
	}, vertigo.WithArgs("x", "y"))
}

func TestPanicsAndGoexitGoUpTheChain(t *testing.T) {
	for _, fault := range []func(){func() { panic("boom") }, func() { runtime.Goexit() }} {
		rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
			ctx, _ := r.Instance(kind...)
			r.In(ctx, fault)
			r.In(ctx, func() { _ = context.Sleep(ctx, time.Second); fault() })
			synctest.Wait()
			rig.Equal(t, r.Panics.Len(), 2)
			rig.Says(t, r.Panics.All()[0], "context_test.go")

			var own rig.List[error]
			ctx.OnPanic(own.Add)
			r.In(ctx, fault)
			ctx.Spawn(func(std.Context) error { fault(); return nil })
			ctx.Go(func(std.Context) error { fault(); return nil })
			synctest.Wait()
			rig.Equal(t, own.Len(), 3)

			ctx.OnPanic(func(error) { fault() })
			r.In(ctx, func() { panic("first") })
			synctest.Wait()
			rig.Has(t, r.Log(), "the panic handler failed", "first")
			r.In(ctx, func() {})
		}, vertigo.WithEventLoops(1), vertigo.WithWorkers(1))
	}
}

func TestAPanicWithNoHandlerIsLogged(t *testing.T) {
	var log bytes.Buffer
	rt := rig.Must(vertigo.New(vertigo.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))))
	rig.OK(t, rt.Context().Post(func() { panic("boom") }))
	rig.OK(t, rt.Close(t.Context()))
	rig.Has(t, log.String(), "boom", "context_test.go")
}

func TestBackgroundWorkIsCancelledAndJoined(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		ctx, d := r.Instance(kind...)
		var events rig.List[string]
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
		rig.Takes(t, time.Second, func() { rig.OK(t, d.Undeploy(r.Ctx)) })
		rig.Are(t, events.All(), "spawned true", "goroutine false", "hook")
		rig.Are(t, r.Panics.All(), io.ErrUnexpectedEOF)
	})
}

func TestCloseHooksRunNewestFirstWhateverTheyDo(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		ctx, d := r.Instance(kind...)
		var ran rig.List[int]
		for i, act := range []func(std.Context) error{
			func(hook std.Context) error { return context.Sleep(hook, time.Second) },
			func(std.Context) error { panic("boom") },
			func(std.Context) error { runtime.Goexit(); return nil },
			func(std.Context) error { return errors.New("disk full") },
			func(hook std.Context) error {
				return rig.Err(future.Blocking(hook, func(c std.Context) (int, error) { return 0, c.Err() }).Await(hook))
			},
		} {
			ctx.OnClose(func(hook std.Context) error { ran.Add(i); return act(hook) })
		}
		ctx.OnClose(func(std.Context) error { ran.Add(-1); return nil })()
		rig.Takes(t, time.Second, func() { rig.OK(t, d.Undeploy(r.Ctx)) })
		rig.Are(t, ran.All(), 4, 3, 2, 1, 0)
		rig.Equal(t, r.Panics.Len(), 2)
		rig.Equal(t, strings.Count(r.Log(), "a close hook failed"), 1)
	})
}

func TestAClosedContextAcceptsNothing(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		ctx, d := r.Instance()
		derived := rig.Within(t, ctx, time.Hour)
		rig.OK(t, d.Undeploy(r.Ctx))
		<-ctx.Done()
		rig.Is(t, derived.Err(), std.Canceled)
		never := func() { t.Error("it ran on a closed context") }
		rig.Is(t, ctx.Post(never), context.ErrClosed)
		rig.Is(t, ctx.Execute(never), context.ErrClosed)
		rig.Equal(t, ctx.After(time.Second, never).Stop() || ctx.Every(time.Second, never).Stop(), false)
		ctx.Go(func(std.Context) error { never(); return nil })
		ran := false
		ctx.OnClose(func(std.Context) error { ran = true; return nil })
		rig.Equal(t, ran, true)
		rig.Has(t, r.Log(), "background work was not started")
	})
}
