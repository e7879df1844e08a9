package workflow_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// runInKit hosts fn, and returns the result of one run.
func runInKit(t *testing.T, k *actortest.Kit, fn function) (string, error) {
	t.Helper()
	testutil.Must(deploy.Func(k.Context(), func(ctx *vertigo.Context) error { return job.Host(ctx, fn) }))
	testutil.OK(t, job.Start(k.Context(), "a", 1))
	return job.Await(k.Context(), "a")
}

func emptyStep(r *workflow.Run, name string) {
	_, _ = workflow.Step(r, name, func(context.Context, string) (int, error) { return 0, nil })
}

// unsoundFunctions would each pass by luck less than once in 2^60 times.
var unsoundFunctions = map[string]function{
	"a map's order": func(r *workflow.Run, _ int) (string, error) {
		items := map[int]bool{}
		for i := range 64 {
			items[i] = true
		}
		for i := range items {
			emptyStep(r, strconv.Itoa(i))
		}
		return "", nil
	},
	"chance in a condition": func(r *workflow.Run, _ int) (string, error) {
		for range 64 {
			if rand.IntN(2) == 0 {
				_ = r.Sleep("work", time.Millisecond)
			} else {
				emptyStep(r, "work")
			}
		}
		return "", nil
	},
	"chance in a key": func(r *workflow.Run, _ int) (string, error) {
		return "", workflow.Send(r, "add", add, fmt.Sprint(rand.Uint64()), 1)
	},
	"chance in a branch that still waits": func(r *workflow.Run, _ int) (string, error) {
		return "", r.All("both", func(r *workflow.Run) error {
			emptyStep(r, "work")
			return nil
		}, func(r *workflow.Run) error {
			return r.Sleep(fmt.Sprint(rand.Uint64()), time.Millisecond)
		})
	},
}

func TestCodeThatDiffersOnAReplayFailsInTheKit(t *testing.T) {
	const variable = "WORKFLOW_UNSOUND" // a test that must fail runs in a process of its own
	fn := unsoundFunctions[os.Getenv(variable)]
	if fn != nil {
		actortest.Run(t, func(t *testing.T, k *actortest.Kit) { _, _ = runInKit(t, k, fn) })
		return
	}
	for name := range unsoundFunctions {
		output := child.FailingTest(t, t.Name(), 1, variable+"="+name)
		testutil.Has(t, output, `workflow "job", run "a": a replay differs from the first run`, "the run has recorded")
	}
}

func TestTheKitReplaysAfterEachOfTheFirstStepsAndThenAtDoublings(t *testing.T) {
	const steps = 410
	// A sleep is one step, though it has two records.
	for name, sleepsFrom := range map[string]int{"steps": steps, "sleeps": 0, "a step and then sleeps": 1} {
		t.Run(name, func(t *testing.T) {
			actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
				var begun int
				var passes []int // how many steps had begun at each
				_, err := runInKit(t, k, func(r *workflow.Run, _ int) (string, error) {
					passes = append(passes, begun)
					for i := range steps {
						begun = max(begun, i+1)
						if i < sleepsFrom {
							emptyStep(r, "work")
						} else {
							_ = r.Sleep("nap", time.Millisecond)
						}
					}
					return "", nil
				})
				testutil.OK(t, err)
				testutil.Are(t, passes, append(testutil.Count(101), 200, 400)...)
			})
		})
	}
}

func TestOutsideTheKitARunThatIsBusyIsNotReplayed(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.host(func(r *workflow.Run, _ int) (string, error) {
			f.done.Add("pass")
			for range 10 {
				emptyStep(r, "work")
			}
			return "done", nil
		})
		f.start("a")
		f.expect("a", "done")
		testutil.Are(t, f.done.All(), "pass")
	})
}

func TestBranchesThatRaceAndShareVariablesPassInTheKit(t *testing.T) {
	orders := map[string]bool{}
	actortest.Explore(t, 20, func(t *testing.T, k *actortest.Kit) {
		var ran testutil.List[string]
		order, err := runInKit(t, k, func(r *workflow.Run, _ int) (string, error) {
			var order string
			branch := func(letter string) func(*workflow.Run) error {
				return func(r *workflow.Run) error {
					for range 2 {
						// The name depends on who has won so far, so a replay in another order would differ.
						_, _ = workflow.Step(r, "after "+order, func(context.Context, string) (int, error) {
							ran.Add(letter)
							return 0, nil
						})
						order += letter
					}
					return nil
				}
			}
			err := r.All("outer", branch("a"), func(r *workflow.Run) error { return r.All("inner", branch("b"), branch("c")) })
			return order, err
		})
		testutil.OK(t, err)
		testutil.Equal(t, string(slices.Sorted(slices.Values([]byte(order)))), "aabbcc")
		testutil.Are(t, slices.Sorted(slices.Values(ran.All())), "a", "a", "b", "b", "c", "c")
		orders[order] = true
	})
	if len(orders) < 2 && os.Getenv("VERTIGO_SEED") == "" {
		t.Errorf("the branches never raced: %v", orders)
	}
}
