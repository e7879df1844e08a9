package scheduler_test

import (
	"context"
	"regexp"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

func TestAFullQueueRefusesWorkUntilThereIsRoom(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		pool := testutil.Must(scheduler.OpenPool(r.Ctx, "db", 1, scheduler.QueueLimit(2)))
		var busy, idle scheduler.Queue
		job := func() { time.Sleep(time.Second) }
		testutil.OK(t, busy.Submit(pool, job))
		testutil.OK(t, busy.Submit(pool, job))
		testutil.OK(t, pool.Submit(job))
		for _, err := range []error{pool.Submit(job), busy.Submit(pool, job), idle.Submit(pool, job)} {
			testutil.Is(t, err, scheduler.ErrQueueFull)
			testutil.Says(t, err, `"db"`, "2")
		}
		testutil.Equal(t, pool.Stats(), scheduler.PoolStats{Name: "db", Size: 1, Queued: 2, Running: 1, Rejected: 3})
		time.Sleep(time.Minute)
		testutil.OK(t, idle.Submit(pool, job))
		time.Sleep(time.Minute)
		testutil.Equal(t, pool.Stats(), scheduler.PoolStats{Name: "db", Size: 1, Done: 4, Rejected: 3})
	})
}

func TestTheDefaultPoolRefusesCallsButNoWorkersSlice(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		worker, _ := r.Instance(deploy.Worker())
		time.Sleep(time.Second)
		call := func(context.Context) (int, error) { time.Sleep(time.Second); return 0, nil }
		accepted := future.All(future.Blocking(r.Ctx, call), future.Blocking(r.Ctx, call))
		testutil.Is(t, testutil.Err(future.Blocking(r.Ctx, call).Await(r.Ctx)), scheduler.ErrQueueFull)
		testutil.Is(t, testutil.Err(future.BlockingUnordered(r.Ctx, call).Await(r.Ctx)), scheduler.ErrQueueFull)
		testutil.Takes(t, time.Second, func() { r.In(worker, func() {}) })
		testutil.Must(accepted.Await(r.Ctx))
	}, vertigo.WithWorkers(1), vertigo.WithWorkerQueueLimit(1))
}

func TestBadQueueLimitsAreRefused(t *testing.T) {
	testutil.Says(t, testutil.Err(vertigo.New(vertigo.WithWorkerQueueLimit(0))), "queue limit must be positive")
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		open := func(name string, opts ...scheduler.PoolOption) error {
			return testutil.Err(scheduler.OpenPool(r.Ctx, name, 1, opts...))
		}
		testutil.Says(t, open("a", scheduler.QueueLimit(0)), "positive")
		testutil.OK(t, open("a", scheduler.QueueLimit(1)))
		testutil.OK(t, open("a"))
		testutil.Says(t, open("a", scheduler.QueueLimit(2)), "queue limit 1, not 2")
		testutil.OK(t, open("b"))
		testutil.Says(t, open("b", scheduler.QueueLimit(2)), "no queue limit")
	})
}

func TestAGrowingQueueIsLoggedLessAndLessOften(t *testing.T) {
	for _, kind := range []string{"pool=workers", "posted tasks"} {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			pool, queue := testutil.Must(scheduler.Workers(r.Ctx)), new(scheduler.Queue)
			add := r.Ctx.Post
			if kind == "pool=workers" {
				add = func(fn func()) error { return queue.Submit(pool, fn) }
			}
			grow := func(bursts, size int) (logged []string) {
				release, before := make(chan struct{}), len(r.Log())
				testutil.OK(t, add(func() { <-release }))
				for range bursts {
					for range size {
						testutil.OK(t, add(func() {}))
					}
					time.Sleep(time.Second)
				}
				close(release)
				time.Sleep(time.Second)
				for _, match := range regexp.MustCompile(kind+`.* queued=(\d+)`).FindAllStringSubmatch(r.Log()[before:], -1) {
					logged = append(logged, match[1])
				}
				return logged
			}
			time.Sleep(time.Millisecond) // so that no check falls in a burst
			testutil.Are(t, grow(6, 6000), "18000", "36000")
			testutil.Are(t, grow(1, 12000)) // one burst is no growth
			testutil.Are(t, grow(2, 11000), "22000")
		})
	}
}
