package workflow_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestARunIsRefusedAnywhereButInItsOwnFunction(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.host(func(outer *workflow.Run, _ int) (string, error) {
			misuse := func() { testutil.Says(t, outer.Sleep("nap", time.Second), "cannot be used") }
			_, _ = workflow.Step(outer, "step", func(context.Context, string) (int, error) {
				misuse()
				return 0, nil
			})
			inBranch := func(*workflow.Run) error {
				misuse()
				return nil
			}
			_ = outer.All("all", inBranch)
			outer.Undo("undo", inBranch)
			_, err := workflow.Call(outer, "volatile", entity.NewMethod[int, int](entity.NewVolatileKind[int]("cache"), "get"), "k", 1)
			testutil.Says(t, err, "volatile")
			return "", errRefused
		})
		f.start("a")
		testutil.Says(t, testutil.Err(f.await("a")), "refused")
		testutil.Equal(t, len(f.status("a").Steps), 1)
		testutil.Says(t, new(workflow.Run).Sleep("nap", 0), "cannot be used")
	})
}

func TestARunThatIsPutAwayRecordsNothingMoreAndKeepsNothing(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		var left atomic.Int32
		f.host(func(r *workflow.Run, _ int) (string, error) {
			defer left.Add(1)
			defer func() {
				testutil.Equal(t, recover(), nil)
				_, _ = f.step(r, "deferred")
			}()
			return poke.Wait(r, 500*time.Hour)
		})
		for key := range 2000 {
			f.start(strconv.Itoa(key))
		}
		time.Sleep(time.Minute)
		testutil.Equal(t, left.Load(), 2000)
		testutil.Equal(t, testutil.Must(inspect.Take(f.Ctx)).Kinds[0].Active, 0)
		testutil.Equal(t, f.done.Len(), 0)
		testutil.OK(t, poke.Send(f.Ctx, "7", "done"))
		f.expect("7", "done")
		testutil.Are(t, f.done.All(), "deferred")
		testutil.Equal(t, f.Panics.Len(), 0)
	})
}

func TestMoreRunsThanAHostKeepsInMemoryAllEndWithinMaxSteps(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		const runs = 9000
		var begun, atOnce, ended atomic.Int32
		release := make(chan struct{})
		f.host(func(r *workflow.Run, _ int) (string, error) {
			begun.Add(1)
			return workflow.Step(r, "work", func(context.Context, string) (string, error) {
				testutil.Equal(t, atOnce.Add(1) <= 3, true)
				defer atOnce.Add(-1)
				<-release
				ended.Add(1)
				return "", nil
			})
		}, workflow.MaxSteps(3))
		for key := range runs {
			f.start(strconv.Itoa(key))
		}
		time.Sleep(time.Second)
		testutil.Equal(t, begun.Load() < runs, true)
		close(release)
		time.Sleep(time.Second)
		testutil.Equal(t, ended.Load(), runs)
		testutil.Equal(t, len(f.list(workflow.Succeeded)), runs)
	})
}

func TestSignalsKeepTheirOrderCountOnceAndAreBounded(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		other := workflow.NewSignal[bool](job, "go")
		f.host(func(r *workflow.Run, _ int) (string, error) {
			_, err := poke.Wait(r, time.Minute)
			testutil.Is(t, err, eventbus.ErrTimeout)
			_, _ = other.Wait(r, 500*time.Hour)
			var all []string
			for {
				got, err := poke.Wait(r, 0)
				if err != nil {
					return strings.Join(all, " "), nil //nolint:nilerr // it has taken them all
				}
				all = append(all, got)
			}
		})
		testutil.Is(t, poke.Send(f.Ctx, "a", "too soon"), workflow.ErrNotFound)
		f.start("a")
		time.Sleep(time.Hour)
		var want []string
		for n := range 1023 {
			want = append(want, strconv.Itoa(n))
			testutil.OK(t, poke.Send(f.Ctx, "a", want[n], entity.ID(want[n])))
		}
		testutil.OK(t, poke.Send(f.Ctx, "a", "0", entity.ID("0")))
		testutil.OK(t, other.Send(f.Ctx, "a", true, entity.ID("0")))
		f.expect("a", strings.Join(want, " "))

		f.start("b")
		time.Sleep(time.Hour)
		for range 1024 {
			testutil.OK(t, poke.Send(f.Ctx, "b", ""))
		}
		testutil.Is(t, poke.Send(f.Ctx, "b", ""), eventbus.ErrFull)
	})
}

func TestAStartOrASignalFromATurnCommitsWithItOrIsParked(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.host(thenWait(func(*workflow.Run) {}))
		f.Deploy(func(ctx *vertigo.Context) error {
			return tallies.Host(ctx, add.Handle(func(t *entity.Turn[int], n int) (int, error) {
				err := errors.Join(job.Start(t, t.Key, n), poke.Send(t, t.Key, "done"))
				if n < 0 {
					return 0, errRefused
				}
				return 0, err
			}))
		})
		testutil.Says(t, testutil.Err(add.Request(f.Ctx, "a", -1)), "refused")
		testutil.Is(t, testutil.Err(f.await("a")), workflow.ErrNotFound)
		testutil.Must(add.Request(f.Ctx, "a", 1))
		f.expect("a", "done")
		testutil.Must(add.Request(f.Ctx, "a", 2))
		time.Sleep(time.Second)
		var parked []string
		for d, err := range entity.NewKind[struct{}]("workflow/job").Stuck(f.Ctx) {
			testutil.OK(t, err)
			testutil.Equal(t, d.Parked, true)
			parked = append(parked, d.Method)
		}
		testutil.Are(t, parked, "start", "signal")
	})
}

func TestACallThatIsDroppedAnswersItsRun(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.host(func(r *workflow.Run, _ int) (string, error) {
			return "", testutil.Err(workflow.Call(r, "add", add, "n", 1))
		})
		f.Deploy(func(ctx *vertigo.Context) error {
			return tallies.Host(ctx, add.Handle(func(*entity.Turn[int], int) (int, error) { return 0, errors.New("down") }))
		})
		f.start("a")
		time.Sleep(time.Hour)
		testutil.Says(t, f.status("a").Steps[0].Err, "tally.add", "down")
		for d, err := range tallies.Stuck(f.Ctx) {
			testutil.OK(t, errors.Join(err, d.Drop(f.Ctx)))
		}
		testutil.Says(t, testutil.Err(f.await("a")), "dropped")
	})
}

func TestAStopRecordsAStepThatSucceedsAndForgetsOneThatItCutsShort(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		fn := func(r *workflow.Run, _ int) (string, error) {
			return workflow.Step(r, "work", func(ctx context.Context, _ string) (string, error) {
				f.done.Add(r.Key)
				if r.Key == "quick" {
					time.Sleep(time.Second)
					return "done", nil
				}
				return "done", vertigo.Sleep(ctx, time.Minute)
			}, workflow.Tries(1))
		}
		d := f.host(fn)
		f.start("quick")
		time.Sleep(time.Millisecond)
		f.start("slow")
		time.Sleep(time.Millisecond)
		testutil.OK(t, d.Undeploy(f.Ctx))
		f.host(fn)
		f.expect("quick", "done")
		f.expect("slow", "done")
		testutil.Are(t, f.done.All(), "quick", "slow", "slow")
		testutil.Equal(t, f.status("slow").Steps[0].Attempts, 1)
	})
}

func TestBadCallsSayWhy(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		ctx, _ := f.Instance()
		fn := thenWait(func(*workflow.Run) {})
		testutil.Says(t, job.Host(ctx, nil), "nil")
		testutil.Says(t, job.Host(ctx, fn, workflow.MaxSteps(0)), "MaxSteps")
		testutil.Says(t, workflow.New[int, string]("").Host(ctx, fn), "name")
		testutil.Says(t, workflow.Workflow[int, string]{}.Start(f.Ctx, "a", 1), "New")
		testutil.Is(t, workflow.New[chan int, int]("odd").Start(f.Ctx, "a", nil), eventbus.ErrType)
		testutil.Is(t, job.Start(f.Ctx, "", 1), entity.ErrInvalid)
		f.host(fn)
		testutil.Is(t, job.Cancel(f.Ctx, "a", ""), workflow.ErrNotFound)
		f.start("a")
		testutil.Says(t, job.Purge(f.Ctx, "a"), "cancel it first")
		testutil.Is(t, poke.Send(f.Ctx, "a", strings.Repeat("x", 512<<10)), eventbus.ErrTooLarge)
		largest := strings.Repeat("x", 512<<10-2)
		testutil.OK(t, poke.Send(f.Ctx, "a", largest))
		f.expect("a", largest)
	})
}

func TestZeroValuesAndNilsSayWhy(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		var noWorkflow workflow.Workflow[int, string]
		var noSignal workflow.Signal[int]
		var noContext context.Context
		ctx, _ := f.Instance()
		fn := thenWait(func(*workflow.Run) {})
		for _, err := range []error{
			noWorkflow.Host(ctx, fn), noWorkflow.Cancel(f.Ctx, "a", ""), noWorkflow.Retry(f.Ctx, "a"), noWorkflow.Purge(f.Ctx, "a"),
			testutil.Err(noWorkflow.Await(f.Ctx, "a")), testutil.Err(noWorkflow.Status(f.Ctx, "a")),
			workflow.NewSignal[int](noWorkflow, "poke").Send(f.Ctx, "a", 1),
		} {
			testutil.Says(t, err, "Workflow was not made by New")
		}
		testutil.Says(t, noSignal.Send(f.Ctx, "a", 1), "NewSignal")
		for _, err := range []error{job.Host(nil, fn), job.Host(ctx, fn, nil), job.Start(noContext, "a", 1), poke.Send(noContext, "a", "")} {
			testutil.Says(t, err, "nil")
		}
		for _, r := range []*workflow.Run{nil, {}} {
			testutil.Says(t, r.Sleep("nap", 0), "a Run belongs")
			testutil.Says(t, testutil.Err(poke.Wait(r, 0)), "a Run belongs")
			testutil.Says(t, testutil.Err(workflow.Child(r, "child", job, "b", 1)), "a Run belongs")
		}
		f.host(func(r *workflow.Run, _ int) (string, error) {
			return "", errors.Join(
				testutil.Err(noSignal.Wait(r, time.Hour)),
				testutil.Err(workflow.NewSignal[int](job, strings.Repeat("x", 91)).Wait(r, time.Hour)),
				testutil.Err(workflow.Child(r, "child", noWorkflow, "b", 1)),
				testutil.Err(workflow.Call(r, "call", entity.Method[int, int, int]{}, "b", 1)),
				testutil.Err(workflow.Step[int](r, "step", nil)),
				testutil.Err(workflow.Step(r, "option", returning(1), nil)),
			)
		})
		f.start("a")
		testutil.Says(t, testutil.Err(f.await("a")), "NewSignal", "1 to 90 bytes", "Workflow was not", "NewMethod", "function is nil", `step "option"`)
	})
}

func TestAStepThatMeetsAPurgedIDFailsAndLeavesItsEntityPurged(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostTallies()
		testutil.Must(add.Request(f.Ctx, "n", 5, entity.ID("once")))
		testutil.OK(t, tallies.Purge(f.Ctx, "n"))
		f.host(func(r *workflow.Run, _ int) (string, error) {
			return "", testutil.Err(workflow.Step(r, "add", func(ctx context.Context, _ string) (int, error) {
				return add.Request(ctx, "n", 5, entity.ID("once"))
			}))
		})
		f.start("a")
		failure, _ := errors.AsType[*eventbus.Failure](testutil.Err(f.await("a")))
		if failure == nil || failure.Code != 410 {
			t.Fatalf("the run's Failure is %v", failure)
		}
		testutil.Equal(t, f.status("a").Steps[0].Attempts, 1)
		testutil.Equal(t, testutil.Must(add.Request(f.Ctx, "n", 0)), 0)
	})
}
