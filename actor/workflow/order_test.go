package workflow_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestWhatComesWhileThereIsNoHostCountsInTheOrderOfItsComing(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		fn := func(r *workflow.Run, _ int) (string, error) { return poke.Wait(r, time.Minute) }
		d := f.host(fn)
		for _, key := range []string{"in time", "late", "cancelled first", "cancelled last"} {
			f.start(key)
		}
		time.Sleep(10 * time.Second)
		testutil.OK(t, d.Undeploy(f.Ctx))
		testutil.OK(t, job.Cancel(f.Ctx, "cancelled first", ""))
		for _, key := range []string{"in time", "cancelled first", "cancelled last"} {
			testutil.OK(t, poke.Send(f.Ctx, key, "yes"))
		}
		testutil.OK(t, job.Cancel(f.Ctx, "cancelled last", ""))
		time.Sleep(2 * time.Minute)
		testutil.OK(t, poke.Send(f.Ctx, "late", "yes"))
		f.host(fn)
		f.expect("in time", "yes")
		f.expect("cancelled last", "yes")
		testutil.Is(t, testutil.Err(f.await("late")), eventbus.ErrTimeout)
		testutil.Is(t, testutil.Err(f.await("cancelled first")), workflow.ErrCancelled)
	})
}

func TestACallSendsItsBodyAsItWasAtTheCall(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		first := entity.NewMethod[[]int, int](tallies, "first")
		f.Deploy(func(ctx *vertigo.Context) error {
			return tallies.Host(ctx, first.Handle(func(_ *entity.Turn[int], body []int) (int, error) { return body[0], nil }))
		})
		f.host(func(r *workflow.Run, _ int) (string, error) {
			shared := []int{0}
			branch := func(r *workflow.Run) error {
				shared[0]++
				want := shared[0]
				got, err := workflow.Call(r, "first", first, "n", shared)
				testutil.Equal(t, got, want)
				return err
			}
			return "done", r.All("all", branch, branch)
		})
		f.start("a")
		f.expect("a", "done")
	})
}

func TestEachFailedStepOfAnUndoIsTriedAgainOrTheCodeMayPassOverIt(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		var mended atomic.Bool
		var ids testutil.List[string]
		version := func(heedsRefusal bool) function {
			return func(r *workflow.Run, _ int) (string, error) {
				r.Undo("older", func(r *workflow.Run) error { return testutil.Err(f.step(r, "older "+r.Key)) })
				r.Undo("refund", func(r *workflow.Run) error {
					_, err := workflow.Step(r, "refund", func(_ context.Context, id string) (int, error) {
						if r.Key == "a" {
							ids.Add(id)
						}
						if mended.Load() && r.Key == "a" {
							return 0, nil
						}
						return 0, errRefused
					})
					_, _ = f.step(r, "release "+r.Key)
					if !heedsRefusal {
						return nil
					}
					return err
				})
				return "", errors.New("no stock")
			}
		}
		d := f.host(version(true))
		for _, key := range []string{"a", "b"} {
			f.start(key)
			f.expectParked(key, "refused")
			testutil.OK(t, job.Retry(f.Ctx, key))
			f.expectParked(key, "refused")
		}
		mended.Store(true)
		testutil.OK(t, job.Retry(f.Ctx, "a"))
		testutil.Says(t, testutil.Err(f.await("a")), "no stock")
		testutil.Are(t, ids.All(), ids.All()[0], ids.All()[0], ids.All()[0])
		testutil.OK(t, d.Undeploy(f.Ctx))
		f.host(version(false))
		testutil.Says(t, testutil.Err(f.await("b")), "no stock")
		testutil.Are(t, f.done.All(), "release a", "release b", "older a", "older b")
	})
}

func TestRenamingAStepThatIsFailingParksTheRun(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		d := f.host(func(r *workflow.Run, _ int) (string, error) {
			return workflow.Step(r, "charge", func(context.Context, string) (string, error) { return "", errors.New("no answer") })
		})
		f.start("a")
		time.Sleep(time.Minute)
		testutil.OK(t, d.Undeploy(f.Ctx))
		f.host(func(r *workflow.Run, _ int) (string, error) { return f.step(r, "pay") })
		f.expectParked("a", `"charge"`)
		testutil.Equal(t, f.done.Len(), 0)
	})
}

func TestAStartThatWasStoredForAHostIsNotOvertaken(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for key := range 50 {
			f.start(strconv.Itoa(key))
		}
		f.Deploy(func(ctx *vertigo.Context) error {
			err := job.Host(ctx, func(_ *workflow.Run, in int) (string, error) { return strconv.Itoa(in), nil })
			for key := range 50 {
				testutil.Is(t, job.Start(ctx, strconv.Itoa(49-key), 2), entity.ErrIDReused)
			}
			return err
		})
		f.expect("49", "1")
	})
}

// gatedStore holds back the commits that list a run, until open is closed.
type gatedStore struct {
	storage.Backend
	open chan struct{}
}

func (s *gatedStore) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	if slices.ContainsFunc(writes, func(w storage.Write) bool { return w.Key.Table == storage.Runs }) {
		<-s.open
	}
	return s.Backend.Commit(ctx, writes)
}

func TestARunThatLosesItsHostBeforeItsStartHasCommittedGoesOn(t *testing.T) {
	gated := &gatedStore{Backend: storage.NewMemory()}
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		gated.open = make(chan struct{})
		f := &fixture{Runtime: r, t: t}
		fn := func(r *workflow.Run, _ int) (string, error) { return f.step(r, "work") }
		f.host(fn)
		var starts sync.WaitGroup
		for key := range 20 {
			starts.Go(func() { f.start(strconv.Itoa(key)) })
		}
		time.Sleep(time.Second)
		f.host(fn) // which takes about half of the keys
		time.Sleep(time.Second)
		close(gated.open)
		starts.Wait()
		for key := range 20 {
			f.expect(strconv.Itoa(key), "work")
		}
	}, vertigo.WithStore(storage.AsStore(gated)), vertigo.WithoutWatchdog())
}
