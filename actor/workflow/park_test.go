package workflow_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func (f *fixture) expectParked(key string, why ...string) {
	f.t.Helper()
	time.Sleep(time.Hour)
	status := f.status(key)
	testutil.Equal(f.t, status.State, workflow.Parked)
	testutil.Says(f.t, status.Err, why...)
}

func returning[T any](value T) func(context.Context, string) (T, error) {
	return func(context.Context, string) (T, error) { return value, nil }
}

// thenWait runs some steps, and then waits for its result.
func thenWait(steps func(*workflow.Run)) function {
	return func(r *workflow.Run, _ int) (string, error) {
		steps(r)
		return poke.Wait(r, 500*time.Hour)
	}
}

type (
	quote        struct{ Total int }
	longerQuote  struct{ Total, Tax int }
	renamedQuote struct{ Amount int }
)

func TestEachChangeOfCodeParksARunAndDoesNoWork(t *testing.T) {
	original := func(r *workflow.Run) {
		_, _ = workflow.Step(r, "quote", returning(quote{7}))
		_ = workflow.Send(r, "count", add, "n", 1)
	}
	changes := map[string]struct {
		steps func(*fixture, *workflow.Run)
		why   string
	}{
		"a step is put first": {func(f *fixture, r *workflow.Run) { _, _ = f.step(r, "new") }, `"new"`},
		"a step is put last": {func(f *fixture, r *workflow.Run) {
			original(r)
			_, _ = f.step(r, "new")
		}, `"new"`},
		"its sort":   {func(_ *fixture, r *workflow.Run) { _ = r.Sleep("quote", time.Second) }, `the sleep "quote"`},
		"its type":   {func(_ *fixture, r *workflow.Run) { _, _ = workflow.Step(r, "quote", returning("")) }, `"quote"`},
		"its fields": {func(_ *fixture, r *workflow.Run) { _, _ = workflow.Step(r, "quote", returning(renamedQuote{})) }, "Total"},
		"its key": {func(_ *fixture, r *workflow.Run) {
			_, _ = workflow.Step(r, "quote", returning(quote{}))
			_ = workflow.Send(r, "count", add, "m", 1)
		}, `"m"`},
		"it returns early": {nil, "the code has returned"},
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, f *fixture) {
				d := f.host(thenWait(original))
				f.start("a")
				time.Sleep(time.Minute)
				testutil.OK(t, d.Undeploy(f.Ctx))
				changed := thenWait(func(r *workflow.Run) { change.steps(f, r) })
				if change.steps == nil {
					changed = func(*workflow.Run, int) (string, error) { return "early", nil }
				}
				d = f.host(changed)
				testutil.OK(t, poke.Send(f.Ctx, "a", "done"))
				f.expectParked("a", change.why)
				testutil.Equal(t, f.done.Len(), 0)
				testutil.OK(t, deploy.Replace(f.Ctx, d, func() hosting { return hosting(thenWait(original)) }))
				f.expect("a", "done")
			})
		})
	}
}

func TestAFieldMayBeAddedAndRolledBackAndARunKeepsItsVersion(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		d := f.host(thenWait(func(r *workflow.Run) { _, _ = workflow.Step(r, "quote", returning(longerQuote{7, 1})) }), workflow.Version(2))
		f.start("a")
		time.Sleep(time.Minute)
		testutil.OK(t, d.Undeploy(f.Ctx))
		f.host(thenWait(func(r *workflow.Run) {
			got, _ := workflow.Step(r, "quote", returning(quote{}))
			testutil.Equal(t, got.Total, 7)
			testutil.Equal(t, r.Version(), 2)
		}), workflow.Version(1))
		testutil.OK(t, poke.Send(f.Ctx, "a", "done"))
		f.expect("a", "done")
	})
}

func TestAPanicParksTheRunUntilItIsTriedAgain(t *testing.T) {
	for name, trouble := range map[string]func(){"panic": func() { panic("boom") }, "exit": runtime.Goexit} {
		for _, where := range []string{"step", "function", "branch"} {
			t.Run(name+" in a "+where, func(t *testing.T) {
				run(t, func(t *testing.T, f *fixture) {
					var mended atomic.Bool
					at := func(here string) {
						if here == where && !mended.Load() {
							trouble()
						}
					}
					f.host(func(r *workflow.Run, _ int) (string, error) {
						_, _ = f.step(r, "first")
						at("function")
						_ = r.All("all", func(*workflow.Run) error {
							at("branch")
							return nil
						})
						return workflow.Step(r, "last", func(context.Context, string) (string, error) {
							at("step")
							return "done", nil
						})
					})
					f.start("a")
					testutil.OK(t, job.Retry(f.Ctx, "a"))
					f.expectParked("a")
					testutil.Equal(t, f.Panics.Len() > 0, true)
					mended.Store(true)
					testutil.OK(t, job.Retry(f.Ctx, "a"))
					f.expect("a", "done")
					testutil.Are(t, f.done.All(), "first")
				})
			})
		}
	}
}

func TestAnUndoThatFailsParksTheRunAndOnlyItsFailedStepIsTriedAgain(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		var mended atomic.Bool
		f.host(func(r *workflow.Run, _ int) (string, error) {
			r.Undo("older", func(r *workflow.Run) error { return testutil.Err(f.step(r, "older")) })
			r.Undo("refund", func(r *workflow.Run) error {
				_, _ = f.step(r, "refund")
				return testutil.Err(workflow.Step(r, "tell", func(context.Context, string) (int, error) {
					if mended.Load() {
						return 0, nil
					}
					return 0, errRefused
				}))
			})
			return "", errors.New("no stock")
		})
		f.start("a")
		f.expectParked("a", `"refund"`, "refused")
		mended.Store(true)
		testutil.OK(t, job.Retry(f.Ctx, "a"))
		testutil.Says(t, testutil.Err(f.await("a")), "no stock")
		testutil.Are(t, f.done.All(), "refund", "older")
	})
}

func TestAStepThatNeverReturnsIsShownAndThenParksTheRun(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		release := make(chan struct{})
		f.host(func(r *workflow.Run, _ int) (string, error) {
			return workflow.Step(r, "stuck", func(context.Context, string) (string, error) {
				<-release
				return "done", nil
			}, workflow.TimeLimit(time.Minute))
		}, workflow.MaxSteps(1))
		f.start("a")
		time.Sleep(time.Second)
		step := f.status("a").Steps[0]
		testutil.Equal(t, step, workflow.StepStatus{Name: "stuck", Attempts: 1, Started: f.status("a").Started})
		time.Sleep(90 * time.Second)
		step = f.status("a").Steps[0]
		testutil.Equal(t, step.Attempts, 2)
		testutil.Is(t, step.Err, eventbus.ErrTimeout)
		f.expectParked("a", `"stuck"`, "have not returned")
		close(release)
		testutil.OK(t, job.Retry(f.Ctx, "a"))
		f.expect("a", "done")
	})
}

func TestARunAtItsLimitsIsParkedAndCanBeCancelledOrPurged(t *testing.T) {
	limits := map[string]struct {
		size int
		why  string
	}{"records": {1, "50000 records"}, "bytes": {500 << 10, "64 MiB"}, "value": {513 << 10, "the limit is 524288"}}
	for name, limit := range limits {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, f *fixture) {
				result := returning(strings.Repeat("x", limit.size))
				f.host(func(r *workflow.Run, _ int) (string, error) {
					r.Undo("undo", func(r *workflow.Run) error { return testutil.Err(f.step(r, "undone")) })
					for {
						_, err := workflow.Step(r, "more", result)
						if err != nil {
							return "", err
						}
					}
				})
				f.start("a")
				f.expectParked("a", limit.why)
				testutil.OK(t, job.Cancel(f.Ctx, "a", ""))
				testutil.OK(t, job.Retry(f.Ctx, "a"))
				testutil.Equal(t, testutil.Err(f.await("a")), workflow.ErrCancelled)
				testutil.Are(t, f.done.All(), "undone")
				testutil.OK(t, job.Purge(f.Ctx, "a"))
				testutil.Equal(t, f.storedRecords(), 0)
			})
		})
	}
}

func TestASignalOfAnotherTypeParksTheRunUntilItIsCancelledOrCanBeRead(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		number := workflow.NewSignal[int](job, "poke")
		undo := func(r *workflow.Run) {
			r.Undo("undo", func(r *workflow.Run) error {
				return errors.Join(r.Sleep("so that it is replayed", time.Hour), testutil.Err(f.step(r, "undone")))
			})
		}
		d := f.host(thenWait(undo))
		for _, key := range []string{"cancelled", "mended"} {
			f.start(key)
			testutil.OK(t, number.Send(f.Ctx, key, 7))
			f.expectParked(key, `"poke"`)
			testutil.OK(t, job.Retry(f.Ctx, key))
			f.expectParked(key, `"poke"`)
		}
		testutil.OK(t, job.Cancel(f.Ctx, "cancelled", "a bad signal"))
		testutil.OK(t, job.Retry(f.Ctx, "cancelled"))
		testutil.Says(t, testutil.Err(f.await("cancelled")), "a bad signal")
		testutil.Are(t, f.list(workflow.Cancelled), "cancelled")
		testutil.Are(t, f.done.All(), "undone")

		testutil.OK(t, d.Undeploy(f.Ctx))
		f.host(func(r *workflow.Run, _ int) (string, error) {
			n, err := number.Wait(r, time.Hour)
			return strconv.Itoa(n), err
		})
		f.expect("mended", "7")
	})
}

func TestACancellationDoesNotPassOverWhatOtherCodeDidAfterASignal(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		original := func(r *workflow.Run, _ int) (string, error) {
			_, _ = poke.Wait(r, time.Hour)
			r.Undo("refund", func(r *workflow.Run) error { return testutil.Err(f.step(r, "refund")) })
			_, _ = f.step(r, "charge")
			return "", r.Sleep("long", 500*time.Hour)
		}
		d := f.host(original)
		f.start("a")
		testutil.OK(t, poke.Send(f.Ctx, "a", "go"))
		time.Sleep(time.Minute)
		testutil.OK(t, d.Undeploy(f.Ctx))
		d = f.host(func(r *workflow.Run, _ int) (string, error) {
			return "", testutil.Err(workflow.NewSignal[int](job, "poke").Wait(r, time.Hour))
		})
		testutil.OK(t, job.Cancel(f.Ctx, "a", ""))
		f.expectParked("a", `"charge"`, `cannot read the signal "poke"`)
		testutil.OK(t, d.Undeploy(f.Ctx))
		f.host(original)
		testutil.Is(t, testutil.Err(f.await("a")), workflow.ErrCancelled)
		testutil.Are(t, f.done.All(), "charge", "refund")
	})
}
