package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// release returns the code of a version. For each of the changes it waits for a poke, and then takes a step that came
// with that version, if the release has it. Its result is the run's version.
func (f *fixture) release(version int, changes ...int) function {
	return func(r *workflow.Run, _ int) (string, error) {
		for _, since := range changes {
			_, _ = poke.Wait(r, 500*time.Hour)
			if version >= since && r.Version() >= since {
				_, _ = f.step(r, fmt.Sprint("since ", since))
			}
		}
		_, err := poke.Wait(r, 500*time.Hour)
		return fmt.Sprint(r.Version()), err
	}
}

// serve hosts the run "a" for an hour, and pokes it so many times.
func (f *fixture) serve(fn function, version, pokes int) {
	d := f.host(fn, workflow.Version(version))
	f.start("a")
	for range pokes {
		testutil.OK(f.t, poke.Send(f.Ctx, "a", ""))
	}
	time.Sleep(time.Hour)
	testutil.OK(f.t, d.Undeploy(f.Ctx))
}

func TestARunGoesOnAsTheHighestVersionThatFitsAfterRollBacks(t *testing.T) {
	type stay struct{ version, pokes int }
	for name, c := range map[string]struct {
		changes []int
		stays   []stay
		version string
		done    []string
		lowered int
	}{
		"past a branch":          {[]int{1, 1}, []stay{{1, 0}, {0, 1}, {1, 1}, {1, 1}}, "0", nil, 1},
		"short of a branch":      {[]int{0, 1}, []stay{{1, 0}, {0, 1}, {1, 2}}, "1", []string{"since 0", "since 1"}, 0},
		"after a branch":         {[]int{1}, []stay{{1, 1}, {0, 1}, {1, 0}}, "1", []string{"since 1"}, 0},
		"past two":               {[]int{2, 1}, []stay{{2, 0}, {1, 1}, {0, 1}, {2, 1}}, "0", nil, 1},
		"past the newer of two":  {[]int{2, 0, 1}, []stay{{2, 0}, {1, 1}, {0, 1}, {2, 2}}, "1", []string{"since 0", "since 1"}, 1},
		"past one, and then one": {[]int{2, 0, 1}, []stay{{2, 0}, {1, 1}, {2, 1}, {0, 1}, {2, 1}}, "0", []string{"since 0"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, f *fixture) {
				for _, s := range c.stays {
					f.serve(f.release(s.version, c.changes...), s.version, s.pokes)
				}
				f.expect("a", c.version)
				testutil.Are(t, f.done.All(), c.done...)
				testutil.Equal(t, strings.Count(f.Log(), "goes on as a lower version"), c.lowered)
			})
		})
	}
}

func TestARunFallsBackWhereverItsJournalDiffers(t *testing.T) {
	type code = func(f *fixture, r *workflow.Run, isNew bool) error
	insure := func(f *fixture, r *workflow.Run, isNew bool) error {
		if isNew {
			_, _ = f.step(r, "insure")
		}
		return testutil.Err(poke.Wait(r, 500*time.Hour))
	}
	for name, body := range map[string]code{
		"in a branch": func(f *fixture, r *workflow.Run, isNew bool) error {
			return r.All("both",
				func(r *workflow.Run) error { return r.Sleep("nap", 90*time.Minute) },
				func(r *workflow.Run) error { return insure(f, r, isNew) })
		},
		"in an undo": func(f *fixture, r *workflow.Run, isNew bool) error {
			r.Undo("undo", func(r *workflow.Run) error { return insure(f, r, isNew) })
			return errRefused
		},
		"in a result's type": func(f *fixture, r *workflow.Run, isNew bool) error {
			if isNew {
				_, _ = workflow.Step(r, "quote", returning(renamedQuote{7}))
			} else {
				_, _ = workflow.Step(r, "quote", returning(quote{7}))
			}
			return insure(f, r, false)
		},
		"by a step that was removed": func(f *fixture, r *workflow.Run, isNew bool) error {
			if isNew {
				return nil
			}
			return insure(f, r, false)
		},
		"by a step that has only failed": func(f *fixture, r *workflow.Run, isNew bool) error {
			if isNew {
				_, _ = f.step(r, "insure")
			}
			return testutil.Err(workflow.Step(r, "flaky", func(context.Context, string) (int, error) {
				if time.Since(f.status("a").Started) < 150*time.Minute {
					return 0, errors.New("down")
				}
				return 0, nil
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, f *fixture) {
				release := func(hasChange bool) function {
					return func(r *workflow.Run, _ int) (string, error) {
						_, _ = poke.Wait(r, 500*time.Hour)
						return "", body(f, r, hasChange && r.Version() >= 1)
					}
				}
				f.serve(release(true), 1, 0)
				f.serve(release(false), 0, 1)
				f.serve(release(true), 1, 1)
				testutil.Equal(t, f.status("a").Ended.IsZero(), false)
				testutil.Equal(t, f.done.Len(), 0)
				testutil.Has(t, f.Log(), "from=1 to=0")
			})
		})
	}
}

func TestARunFallsBackToAVersionBetweenItsOwnAndItsHosts(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.serve(f.release(2, 1, 2), 2, 1)
		f.serve(f.release(1, 1, 2), 0, 1) // the first of version 1's two deploys
		f.serve(f.release(2, 1, 2), 2, 1)
		f.expect("a", "1")
		testutil.Are(t, f.done.All(), "since 1")
	})
}

func TestARunThatFitsNoVersionIsParkedAndKeepsItsOwn(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.serve(f.release(1, 1), 1, 0)
		f.serve(f.release(1, 1), 0, 1) // a lower Version whose code has the branch
		f.serve(func(r *workflow.Run, _ int) (string, error) {
			return f.step(r, fmt.Sprint("changed in ", r.Version()))
		}, 1, 1)
		f.expectParked("a", `the run has recorded the wait for the signal "poke" next, but the code is at the step "changed in 1"`)
		f.serve(f.release(1, 1), 1, 0)
		f.expect("a", "1")
		testutil.Are(t, f.done.All(), "since 1")
	})
}

func TestARunDoesNotFallBackForAPanicOrToAVersionThatRecordedNothing(t *testing.T) {
	for name, c := range map[string]struct {
		pokes   int
		trouble func(*workflow.Run)
	}{
		"a panic":          {1, func(*workflow.Run) { panic("boom") }},
		"nothing recorded": {0, func(r *workflow.Run) { emptyStep(r, "new") }},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, f *fixture) {
				plain := f.release(0, 0)
				f.serve(plain, 1, 0)
				f.serve(plain, 0, c.pokes)
				f.serve(func(r *workflow.Run, in int) (string, error) {
					if r.Version() >= 1 {
						c.trouble(r)
					}
					return plain(r, in)
				}, 1, 1)
				f.expectParked("a")
			})
		})
	}
}

func TestARunFallsBackInTheKitAndIsReplayedAsItsNewVersion(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		f := new(fixture)
		for _, version := range []int{1, 0, 1} {
			k.Reboot()
			testutil.Must(deploy.Func(k.Context(), func(ctx *vertigo.Context) error {
				return job.Host(ctx, f.release(version, 0, 1, 1), workflow.Version(version))
			}))
			testutil.OK(t, job.Start(k.Context(), "a", 1))
			testutil.OK(t, poke.Send(k.Context(), "a", ""))
			k.Advance(time.Hour)
		}
		testutil.OK(t, poke.Send(k.Context(), "a", ""))
		testutil.Equal(t, testutil.Must(job.Await(k.Context(), "a")), "0")
		testutil.Are(t, f.done.All(), "since 0")
	})
}
