package scheduler_test

import (
	"context"
	"errors"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/rig"
	"github.com/vertigo/vertigo/scheduler"
)

// blockTogether reports whether blocking the loop of a holds b up.
func blockTogether(r *rig.Rig, a, b *vertigo.Context) bool {
	start := time.Now()
	_ = a.Post(func() { time.Sleep(time.Second) }) // both contexts are open
	synctest.Wait()
	r.In(b, func() {})
	defer time.Sleep(time.Second)
	return time.Since(start) > 0
}

func TestLoopsAreTakenInRotationAndGroupsShareOne(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		a, b, c, d := r.NewContext(), r.NewContext(), r.NewContext(), r.NewContext()
		rig.Are(t, []bool{blockTogether(r, a, b), blockTogether(r, a, c), blockTogether(r, a, d)}, false, false, true)
		x, _ := r.Instance(deploy.LoopGroup("one"))
		y, _ := r.Instance(deploy.LoopGroup("one"))
		z, _ := r.Instance(deploy.LoopGroup("other"))
		rig.Are(t, []bool{blockTogether(r, x, y), blockTogether(r, x, z)}, true, false)
	}, vertigo.WithEventLoops(3))
}

func poolNames(r *rig.Rig) (names []string) {
	for _, stats := range rig.Must(scheduler.Pools(r.Ctx)) {
		names = append(names, stats.Name)
	}
	return names
}

func TestANamedPoolCountsItsHoldersAndItsWork(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		ctx, d := r.Instance(deploy.Pool("db", 2))
		rig.Must(scheduler.OpenPool(ctx, "db", 2))
		pool := rig.Must(scheduler.OpenPool(r.Ctx, "db", 2))
		rig.Says(t, rig.Err(scheduler.OpenPool(r.Ctx, "db", 3)), "size 2, not 3")
		rig.Says(t, rig.Err(scheduler.OpenPool(r.Ctx, "db", 2, scheduler.TaskLimit(time.Second))), "task limit")
		rig.Equal(t, rig.Must(scheduler.Workers(ctx)).Stats().Name, "db")

		for range 5 {
			rig.OK(t, pool.Submit(func() { time.Sleep(time.Second) }))
		}
		rig.OK(t, errors.Join(pool.Close(), pool.Close()))
		rig.Is(t, pool.Submit(func() {}), scheduler.ErrPoolClosed)
		rig.Equal(t, pool.Stats(), scheduler.PoolStats{Name: "db", Size: 2, Queued: 3, Running: 2, Rejected: 1})
		rig.Are(t, poolNames(r), "workers", "internal", "db")

		rig.OK(t, d.Undeploy(r.Ctx))
		rig.Are(t, poolNames(r), "workers", "internal")
		time.Sleep(time.Minute)
		rig.Equal(t, pool.Stats().Done, 5) // what was accepted still ran
		rig.Must(scheduler.OpenPool(r.Ctx, "db", 3))
	})
}

func TestBadPoolsAreRefused(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		rig.Says(t, rig.Err(scheduler.OpenPool(r.Ctx, "", 1)), "name is empty")
		rig.Says(t, rig.Err(scheduler.OpenPool(r.Ctx, "db", 0)), "at least 1")
		rig.Says(t, rig.Err(scheduler.OpenPool(r.Ctx, "workers", 1)), "taken")
		rig.Says(t, rig.Err(scheduler.OpenPool(r.Ctx, "db", 1, scheduler.TaskLimit(0))), "positive")
		rig.Is(t, rig.Err(scheduler.OpenPool(t.Context(), "db", 1)), vertigo.ErrUnbound)
		rig.Says(t, new(scheduler.Queue).Submit(nil, func() {}), "pool is nil")
		workers := rig.Must(scheduler.Workers(r.Ctx))
		rig.Says(t, workers.Submit(nil), "function is nil")
		rig.OK(t, r.Close(t.Context()))
		rig.Is(t, workers.Submit(func() {}), scheduler.ErrPoolClosed)
	})
}

func TestQueuesTakeTurnsAndSurviveAPanic(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		pool := rig.Must(scheduler.Workers(r.Ctx))
		var order rig.List[string]
		var a, b scheduler.Queue
		for _, name := range []string{"a1", "a2", "a3", "b1", "b2"} {
			queue := map[byte]*scheduler.Queue{'a': &a, 'b': &b}[name[0]]
			rig.OK(t, queue.Submit(pool, func() {
				time.Sleep(time.Second)
				order.Add(name)
				panic(name)
			}))
		}
		time.Sleep(time.Minute)
		rig.Are(t, order.All(), "a1", "b1", "a2", "b2", "a3")
		rig.Equal(t, r.Panics.Len(), 5)
	}, vertigo.WithWorkers(1))
}

func TestGoroutinesStartThroughTheHookWithLabels(t *testing.T) {
	var names rig.List[string]
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		r.In(r.Ctx, func() {
			var profile strings.Builder
			rig.Is(t, pprof.Lookup("goroutine").WriteTo(&profile, 1), nil)
			rig.Has(t, profile.String(), `"vertigo":"loop-0"`)
		})
		r.Instance(deploy.Worker(), deploy.Pool("db", 1))
		rig.Are(t, names.All()[:3], "watchdog", "loop-0", "pool-db")
	}, vertigo.WithGoroutineStarter(func(name string, run func()) {
		names.Add(name)
		go run()
	}))
}

func hogForAMinute() { time.Sleep(time.Minute) }

func TestTheWatchdogReportsALongTaskLessAndLessOften(t *testing.T) {
	reports := new(rig.List[scheduler.Blocked])
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		ctx, d := r.Instance(kind...)
		before := reports.Len()
		r.In(ctx, func() { rig.Is(t, vertigo.Sleep(ctx, time.Minute), nil) })
		for range 60 {
			rig.OK(t, ctx.Post(func() { time.Sleep(time.Second) }))
		}
		time.Sleep(2 * time.Minute)
		rig.Equal(t, reports.Len(), before) // neither a wait nor many short tasks is a long one

		r.In(ctx, hogForAMinute)
		rig.Must(future.Blocking(ctx, func(context.Context) (int, error) { hogForAMinute(); return 0, nil }).Await(ctx))
		var seconds []time.Duration
		for _, report := range reports.All()[before:] {
			seconds = append(seconds, report.For/time.Second)
			rig.Equal(t, report.DeploymentID, d.ID())
			rig.Has(t, report.Stack, "hogForAMinute")
			rig.Equal(t, strings.Contains(report.Stack, "\n\n"), false)
		}
		rig.Are(t, seconds, 2, 4, 8, 16, 32, 2, 4, 8, 16, 32)
	}, vertigo.WithBlockedHandler(func(b scheduler.Blocked) { reports.Add(b) }), vertigo.WithWorkerTaskLimit(2*time.Second))
}

func TestTheWatchdogLogsUnlessItIsOff(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		r.In(r.Ctx, hogForAMinute)
		rig.Has(t, r.Log(), "loop-0", "hogForAMinute")
	})
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		r.In(r.Ctx, hogForAMinute)
		rig.Equal(t, r.Log(), "")
	}, vertigo.WithoutWatchdog())
}

func TestPoolWorkMayCloseThingsFromALockedThread(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		pool := rig.Must(scheduler.OpenPool(r.Ctx, "db", 1))
		_, d := r.Instance(deploy.Worker(), deploy.Pool("db", 1))
		rig.OK(t, d.Undeploy(r.Ctx))
		rig.OK(t, pool.Submit(func() {
			runtime.LockOSThread()
			rig.Is(t, errors.Join(pool.Close(), r.Close(context.Background())), nil)
		}))
		synctest.Wait()
		rig.Is(t, r.Ctx.Err(), context.Canceled)
	})
}
