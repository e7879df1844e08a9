package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

var (
	job  = workflow.New[int, string]("job")
	poke = workflow.NewSignal[string](job, "poke")

	tallies = entity.NewKind[int]("tally")
	add     = entity.NewMethod[int, int](tallies, "add")

	errRefused = &eventbus.Failure{Code: 402, Message: "refused"}
)

type function = func(*workflow.Run, int) (string, error)

// fixture is a real runtime in virtual time, on a store in memory.
type fixture struct {
	*testutil.Runtime
	t     *testing.T
	store storage.Backend
	done  testutil.List[string] // the steps that have run
}

func run(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	memory := storage.NewMemory()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		test(t, &fixture{Runtime: r, t: t, store: memory})
	}, vertigo.WithStore(storage.AsStore(memory)), vertigo.WithoutWatchdog())
}

func (f *fixture) host(fn function, opts ...workflow.Option) *deploy.Deployment {
	return f.Deploy(func(ctx *vertigo.Context) error { return job.Host(ctx, fn, opts...) })
}

// hosting is a verticle, for Replace.
type hosting function

func (h hosting) Start(ctx *vertigo.Context) error { return job.Host(ctx, h) }

// storedRecords counts those of the run "a".
func (f *fixture) storedRecords() (count int) {
	at := records.At("workflow/job", "a")
	ranges := []storage.Range{at.All(storage.Entities), at.All(storage.Journals), at.Shard.All(storage.Due)}
	for state := range storev1.RunState_name {
		ranges = append(ranges, records.RunsIn("workflow/job", storev1.RunState(state)))
	}
	for _, all := range ranges {
		count += len(testutil.Must(f.store.Keys(f.t.Context(), all)))
	}
	return count
}

func (f *fixture) hostTallies() *deploy.Deployment {
	return f.Deploy(func(ctx *vertigo.Context) error {
		return tallies.Host(ctx, add.Handle(func(t *entity.Turn[int], n int) (int, error) {
			*t.State += n
			if n < 0 {
				return 0, fmt.Errorf("adding: %w", errRefused)
			}
			return *t.State, nil
		}))
	})
}

// step is one that notes that it has run, and returns its name.
func (f *fixture) step(r *workflow.Run, name string) (string, error) {
	return workflow.Step(r, name, func(context.Context, string) (string, error) {
		f.done.Add(name)
		return name, nil
	})
}

func (f *fixture) start(key string) {
	f.t.Helper()
	testutil.OK(f.t, job.Start(f.Ctx, key, 1))
}

func (f *fixture) await(key string) (string, error) {
	return job.Await(testutil.Within(f.t, f.Ctx, 1000*time.Hour), key)
}

func (f *fixture) expect(key, want string) {
	f.t.Helper()
	got, err := f.await(key)
	testutil.OK(f.t, err)
	testutil.Equal(f.t, got, want)
}

func (f *fixture) status(key string) workflow.Status {
	f.t.Helper()
	status, err := job.Status(f.Ctx, key)
	testutil.OK(f.t, err)
	return status
}

func (f *fixture) list(state workflow.State) (keys []string) {
	for status, err := range job.List(f.Ctx, state) {
		testutil.OK(f.t, err)
		keys = append(keys, status.Key)
	}
	return keys
}

func TestStepsRunOnceThroughWaitsAndHosts(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		fn := func(r *workflow.Run, in int) (string, error) {
			out := strconv.Itoa(in)
			for range 2 {
				name, _ := f.step(r, "work")
				testutil.OK(t, r.Sleep("nap", time.Hour))
				out += " " + name
			}
			poked, err := poke.Wait(r, 24*time.Hour)
			return out + " " + poked, err
		}
		first := f.host(fn)
		f.start("a")
		time.Sleep(90 * time.Minute)
		testutil.OK(t, first.Undeploy(f.Ctx))
		testutil.OK(t, poke.Send(f.Ctx, "a", "early"))
		f.host(fn)
		testutil.Takes(t, 30*time.Minute, func() { f.expect("a", "1 work work early") })
		testutil.Are(t, f.done.All(), "work", "work")
		status := f.status("a")
		testutil.Equal(t, status.State, workflow.Succeeded)
		testutil.Equal(t, len(status.Steps), 5)
		testutil.Equal(t, status.Ended.Sub(status.Started), 2*time.Hour)
		testutil.Is(t, poke.Send(f.Ctx, "a", "late"), workflow.ErrNotFound)
	})
}

func TestAStartCountsOnceWhileItsRunIsKept(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		testutil.Is(t, testutil.Err(f.await("a")), workflow.ErrNotFound)
		f.start("a") // with no host
		testutil.Equal(t, f.status("a").State, workflow.Running)
		testutil.Is(t, job.Start(f.Ctx, "a", 2), entity.ErrIDReused)
		f.host(func(r *workflow.Run, _ int) (string, error) { return f.step(r, "work") }, workflow.Keep(time.Hour))
		f.expect("a", "work")
		f.start("a")
		testutil.Is(t, job.Start(f.Ctx, "a", 2), entity.ErrIDReused)
		testutil.Are(t, f.list(workflow.Succeeded), "a")
		testutil.Equal(t, f.done.Len(), 1)
		time.Sleep(time.Hour + time.Second)
		testutil.Is(t, testutil.Err(job.Status(f.Ctx, "a")), workflow.ErrNotFound)
		testutil.Are(t, f.list(workflow.Succeeded))
		testutil.OK(t, job.Start(f.Ctx, "a", 2))
		f.expect("a", "work")
		testutil.Equal(t, len(f.status("a").Steps), 1)
	})
}

func TestAFailingStepIsTriedAgainWithTheSameID(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.host(func(r *workflow.Run, _ int) (string, error) {
			return workflow.Step(r, "flaky", func(_ context.Context, id string) (string, error) {
				f.done.Add(id)
				return "", errors.New("down")
			}, workflow.Tries(12))
		})
		f.start("a")
		time.Sleep(2 * time.Minute)
		step := f.status("a").Steps[0]
		testutil.Equal(t, step.Attempts, 11)
		testutil.Says(t, step.Err, "down")
		testutil.Takes(t, 0, func() {
			testutil.OK(t, job.Retry(f.Ctx, "a"))
			testutil.Says(t, testutil.Err(f.await("a")), "down")
		})
		ids := f.done.All()
		testutil.Equal(t, len(ids), 12)
		testutil.Equal(t, ids[0], ids[11])
		testutil.Are(t, f.list(workflow.Failed), "a")
	})
}

func TestCallsChildrenAndUndos(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.host(func(r *workflow.Run, in int) (string, error) {
			if in == 0 {
				return f.step(r, "child")
			}
			r.Undo("first", func(r *workflow.Run) error { return testutil.Err(f.step(r, "undo first")) })
			r.Undo("second", func(r *workflow.Run) error { return workflow.Send(r, "give back", add, "n", 10) })
			return "", r.All("both", func(r *workflow.Run) error {
				n, err := workflow.Call(r, "add", add, "n", 5)
				testutil.Equal(t, n, 5)
				testutil.OK(t, err)
				return testutil.Err(workflow.Call(r, "add", add, "n", -1))
			}, func(r *workflow.Run) error {
				testutil.Is(t, testutil.Err(workflow.Child(r, "own key", job, r.Key, 0)), entity.ErrIDReused)
				return testutil.Err(workflow.Child(r, "child", job, "b", 0))
			})
		})
		f.start("a")
		time.Sleep(100 * time.Hour)
		f.hostTallies()
		failure, _ := errors.AsType[*eventbus.Failure](testutil.Err(f.await("a")))
		testutil.Equal(t, *failure, *errRefused)
		testutil.Are(t, f.done.All(), "child", "undo first")
		time.Sleep(time.Second)
		testutil.Equal(t, testutil.Must(add.Request(f.Ctx, "n", 0)), 15)
	})
}

func TestACancellationEndsWaitsAndChildrenAndKeepsASuccess(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.host(func(r *workflow.Run, in int) (string, error) {
			if in == 0 {
				return "", r.Sleep("for ever", 500*time.Hour)
			}
			return "", r.All("all", func(r *workflow.Run) error {
				_, err := workflow.Step(r, "slow", func(ctx context.Context, _ string) (int, error) {
					<-ctx.Done()
					return 1, nil
				})
				testutil.OK(t, err)
				r.Undo("slow", func(r *workflow.Run) error { return testutil.Err(f.step(r, "undone")) })
				return testutil.Err(f.step(r, "too late"))
			}, func(r *workflow.Run) error {
				return testutil.Err(workflow.Child(r, "child", job, "b", 0))
			}, func(r *workflow.Run) error {
				return testutil.Err(poke.Wait(r, 500*time.Hour))
			})
		})
		f.start("a")
		time.Sleep(time.Minute)
		testutil.OK(t, job.Cancel(f.Ctx, "a", "no longer wanted"))
		_, err := f.await("a")
		testutil.Is(t, err, workflow.ErrCancelled)
		testutil.Says(t, err, "no longer wanted")
		testutil.Are(t, f.done.All(), "undone")
		testutil.Are(t, f.list(workflow.Cancelled), "a", "b")
	})
}

func TestChangedCodeParksARunUntilItIsRolledBack(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		version := func(name string) function {
			return func(r *workflow.Run, _ int) (string, error) {
				_, _ = f.step(r, name)
				return poke.Wait(r, 100*time.Hour)
			}
		}
		d := f.host(version("old"))
		f.start("a")
		time.Sleep(time.Minute)
		testutil.OK(t, d.Undeploy(f.Ctx))
		d = f.host(version("new"))
		testutil.OK(t, poke.Send(f.Ctx, "a", "done"))
		time.Sleep(time.Hour)
		testutil.Are(t, f.list(workflow.Parked), "a")
		testutil.Says(t, f.status("a").Err, `"old"`, `"new"`)
		testutil.OK(t, d.Undeploy(f.Ctx))
		f.host(version("old"))
		f.expect("a", "done")
		testutil.Are(t, f.done.All(), "old")
	})
}
