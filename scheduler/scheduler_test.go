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
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

// blockTogether reports whether blocking the loop of a holds b up.
func blockTogether(r *testutil.Runtime, a, b *vertigo.Context) bool {
	start := time.Now()
	_ = a.Post(func() { time.Sleep(time.Second) }) // both contexts are open
	synctest.Wait()
	r.In(b, func() {})
	defer time.Sleep(time.Second)
	return time.Since(start) > 0
}

func TestLoopsAreTakenInRotationAndGroupsShareOne(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		a, b, c, d := r.NewContext(), r.NewContext(), r.NewContext(), r.NewContext()
		testutil.Are(t, []bool{blockTogether(r, a, b), blockTogether(r, a, c), blockTogether(r, a, d)}, false, false, true)
		x, _ := r.Instance(deploy.LoopGroup("one"))
		y, _ := r.Instance(deploy.LoopGroup("one"))
		z, _ := r.Instance(deploy.LoopGroup("other"))
		testutil.Are(t, []bool{blockTogether(r, x, y), blockTogether(r, x, z)}, true, false)
	}, vertigo.WithEventLoops(3))
}

func poolNames(r *testutil.Runtime) (names []string) {
	for _, stats := range testutil.Must(scheduler.Pools(r.Ctx)) {
		names = append(names, stats.Name)
	}
	return names
}

func TestANamedPoolCountsItsHoldersAndItsWork(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance(deploy.Pool("db", 2))
		testutil.Must(scheduler.OpenPool(ctx, "db", 2))
		pool := testutil.Must(scheduler.OpenPool(r.Ctx, "db", 2))
		testutil.Says(t, testutil.Err(scheduler.OpenPool(r.Ctx, "db", 3)), "size 2, not 3")
		testutil.Says(t, testutil.Err(scheduler.OpenPool(r.Ctx, "db", 2, scheduler.TaskLimit(time.Second))), "task limit")
		testutil.Equal(t, testutil.Must(scheduler.Workers(ctx)).Stats().Name, "db")

		for range 5 {
			testutil.OK(t, pool.Submit(func() { time.Sleep(time.Second) }))
		}
		testutil.OK(t, errors.Join(pool.Close(), pool.Close()))
		testutil.Is(t, pool.Submit(func() {}), scheduler.ErrPoolClosed)
		testutil.Equal(t, pool.Stats(), scheduler.PoolStats{Name: "db", Size: 2, Queued: 3, Running: 2, Rejected: 1})
		testutil.Are(t, poolNames(r), "workers", "internal", "db")

		testutil.OK(t, d.Undeploy(r.Ctx))
		testutil.Are(t, poolNames(r), "workers", "internal")
		time.Sleep(time.Minute)
		testutil.Equal(t, pool.Stats().Done, 5) // what was accepted still ran
		testutil.Must(scheduler.OpenPool(r.Ctx, "db", 3))
	})
}

func TestBadPoolsAreRefused(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Says(t, testutil.Err(scheduler.OpenPool(r.Ctx, "", 1)), "name is empty")
		testutil.Says(t, testutil.Err(scheduler.OpenPool(r.Ctx, "db", 0)), "at least 1")
		testutil.Says(t, testutil.Err(scheduler.OpenPool(r.Ctx, "workers", 1)), "taken")
		testutil.Says(t, testutil.Err(scheduler.OpenPool(r.Ctx, "db", 1, scheduler.TaskLimit(0))), "positive")
		testutil.Is(t, testutil.Err(scheduler.OpenPool(t.Context(), "db", 1)), vertigo.ErrUnbound)
		testutil.Says(t, new(scheduler.Queue).Submit(nil, func() {}), "pool is nil")
		workers := testutil.Must(scheduler.Workers(r.Ctx))
		testutil.Says(t, workers.Submit(nil), "function is nil")
		testutil.OK(t, r.Close(t.Context()))
		testutil.Is(t, workers.Submit(func() {}), scheduler.ErrPoolClosed)
	})
}

func TestQueuesTakeTurnsAndSurviveAPanic(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		pool := testutil.Must(scheduler.Workers(r.Ctx))
		var order testutil.List[string]
		var a, b scheduler.Queue
		for _, name := range []string{"a1", "a2", "a3", "b1", "b2"} {
			queue := map[byte]*scheduler.Queue{'a': &a, 'b': &b}[name[0]]
			testutil.OK(t, queue.Submit(pool, func() {
				time.Sleep(time.Second)
				order.Add(name)
				panic(name)
			}))
		}
		time.Sleep(time.Minute)
		testutil.Are(t, order.All(), "a1", "b1", "a2", "b2", "a3")
		testutil.Equal(t, r.Panics.Len(), 5)
	}, vertigo.WithWorkers(1))
}

func TestGoroutinesStartThroughTheHookWithLabels(t *testing.T) {
	var names testutil.List[string]
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.In(r.Ctx, func() {
			var profile strings.Builder
			testutil.Is(t, pprof.Lookup("goroutine").WriteTo(&profile, 1), nil)
			testutil.Has(t, profile.String(), `"vertigo":"loop-0"`)
		})
		r.Instance(deploy.Worker(), deploy.Pool("db", 1))
		testutil.Are(t, names.All()[:3], "watchdog", "loop-0", "pool-db")
	}, vertigo.WithGoroutineStarter(func(name string, run func()) {
		names.Add(name)
		go run()
	}))
}

func hogForAMinute() { time.Sleep(time.Minute) }

func TestTheWatchdogReportsALongTaskLessAndLessOften(t *testing.T) {
	reports := new(testutil.List[scheduler.Blocked])
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, d := r.Instance(kind...)
		before := reports.Len()
		r.In(ctx, func() { testutil.Is(t, vertigo.Sleep(ctx, time.Minute), nil) })
		for range 60 {
			testutil.OK(t, ctx.Post(func() { time.Sleep(time.Second) }))
		}
		time.Sleep(2 * time.Minute)
		testutil.Equal(t, reports.Len(), before) // neither a wait nor many short tasks is a long one

		r.In(ctx, hogForAMinute)
		testutil.Must(future.Blocking(ctx, func(context.Context) (int, error) { hogForAMinute(); return 0, nil }).Await(ctx))
		var seconds []time.Duration
		for _, report := range reports.All()[before:] {
			seconds = append(seconds, report.For/time.Second)
			testutil.Equal(t, report.DeploymentID, d.ID())
			testutil.Has(t, report.Stack, "hogForAMinute")
			testutil.Equal(t, strings.Contains(report.Stack, "\n\n"), false)
		}
		testutil.Are(t, seconds, 2, 4, 8, 16, 32, 2, 4, 8, 16, 32)
	}, vertigo.WithBlockedHandler(func(b scheduler.Blocked) { reports.Add(b) }), vertigo.WithWorkerTaskLimit(2*time.Second))
}

func TestTheWatchdogLogsUnlessItIsOff(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.In(r.Ctx, hogForAMinute)
		testutil.Has(t, r.Log(), "loop-0", "hogForAMinute")
	})
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.In(r.Ctx, hogForAMinute)
		testutil.Equal(t, r.Log(), "")
	}, vertigo.WithoutWatchdog())
}

func TestPoolWorkMayCloseThingsFromALockedThread(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		pool := testutil.Must(scheduler.OpenPool(r.Ctx, "db", 1))
		_, d := r.Instance(deploy.Worker(), deploy.Pool("db", 1))
		testutil.OK(t, d.Undeploy(r.Ctx))
		testutil.OK(t, pool.Submit(func() {
			runtime.LockOSThread()
			testutil.Is(t, errors.Join(pool.Close(), r.Close(context.Background())), nil)
		}))
		synctest.Wait()
		testutil.Is(t, r.Ctx.Err(), context.Canceled)
	})
}
