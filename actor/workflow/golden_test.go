package workflow_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

// savedFile has a record on each line, as format 2 first stored them. It never changes, and so nor do the steps of
// savedShop.function. A later format gets a file of its own, from -save-runs.
const (
	savedFile = "testdata/format2.txt"
	savedAt   = 40 * time.Minute // after the start of virtual time
)

var saveRunsTo = flag.String("save-runs", "", "a file to which to write the records of runs as this version stores them")

type savedOrder struct {
	Plan  string
	Count int
}

var (
	savedFlow = workflow.New[savedOrder, string]("saved")
	savedNote = workflow.NewSignal[savedOrder](savedFlow, "note")

	savedStock = entity.NewKind[int]("stock")
	savedTake  = entity.NewMethod[int, int](savedStock, "take")
	savedDepot = entity.NewKind[int]("depot") // has no host before the save
	savedFetch = entity.NewMethod[int, int](savedDepot, "fetch")
)

// savedShop is the code of the saved runs, as it behaves before the save or after it.
type savedShop struct {
	isMended bool
	tries    testutil.List[string] // each with its run, name and id
}

func (s *savedShop) hostFlow(ctx *vertigo.Context) error {
	if s.isMended {
		return savedFlow.Host(ctx, s.function, workflow.Version(4))
	}
	return savedFlow.Host(ctx, s.function, workflow.Version(3))
}

func (s *savedShop) hostStock(ctx *vertigo.Context) error {
	return savedStock.Host(ctx, savedTake.Handle(func(t *entity.Turn[int], n int) (int, error) {
		switch {
		case n < 0:
			return 0, &eventbus.Failure{Code: 400, Message: "negative"}
		case t.Key == "slow" && time.Now().Minute() < 35 && !s.isMended: // it answers once the workflow has no host
			return 0, errors.New("not yet")
		}
		*t.State += n
		return *t.State, nil
	}))
}

func hostSavedDepot(ctx *vertigo.Context) error {
	return savedDepot.Host(ctx, savedFetch.Handle(func(t *entity.Turn[int], n int) (int, error) {
		*t.State += n
		return *t.State, nil
	}))
}

// step behaves as its name says.
func (s *savedShop) step(r *workflow.Run, name string, opts ...workflow.StepOption) (float64, error) {
	return workflow.Step(r, name, func(ctx context.Context, id string) (float64, error) {
		s.tries.Add(r.Key + ": " + name + " " + id)
		switch {
		case s.isMended:
			return 2, nil
		case name == "refused":
			return 0, fmt.Errorf("charging: %w", &eventbus.Failure{Code: 402, Message: "no funds"})
		case name == "failing" || name == "exhausted":
			return 0, errors.New("down")
		case name == "unfinished":
			<-ctx.Done()
			return 0, ctx.Err()
		case name == "unstorable":
			return math.NaN(), nil
		}
		return 1, nil
	}, opts...)
}

// savedResult says what a call has given, and what its error matches.
func savedResult[T any](value T, err error) string {
	failure, _ := errors.AsType[*eventbus.Failure](err)
	switch {
	case err == nil:
		return fmt.Sprint(value)
	case failure != nil:
		return fmt.Sprintf("failure(%d %s)", failure.Code, failure.Message)
	case errors.Is(err, eventbus.ErrTimeout):
		return "timeout"
	case errors.Is(err, entity.ErrIDReused):
		return "reused"
	case errors.Is(err, workflow.ErrCancelled):
		return "cancelled"
	}
	return "error(" + err.Error() + ")"
}

// savedAll has a branch for each function, and joins what they say.
func savedAll(r *workflow.Run, name string, fns ...func(*workflow.Run) string) string {
	said := make([]string, len(fns))
	var branches []func(*workflow.Run) error
	for i, fn := range fns {
		branches = append(branches, func(r *workflow.Run) error {
			said[i] = fn(r)
			return nil
		})
	}
	return savedResult(said, r.All(name, branches...))
}

func (s *savedShop) function(r *workflow.Run, o savedOrder) (string, error) {
	r.Undo("tidy", func(r *workflow.Run) error {
		_, _ = s.step(r, "undo begins")
		_ = r.Sleep("cool off", time.Duration(o.Count)*time.Minute)
		return testutil.Err(s.step(r, "undo ends"))
	})
	_, err := s.step(r, "first")
	switch {
	case err != nil:
		return "", err
	case o.Plan == "fail":
		return "", testutil.Err(s.step(r, "refused"))
	case o.Plan == "sleep":
		return "slept", r.Sleep("nap", time.Duration(o.Count)*time.Minute)
	case o.Plan == "wait":
		note, err := savedNote.Wait(r, 24*time.Hour)
		return fmt.Sprint(note, " version ", r.Version()), err
	case o.Plan == "park":
		return savedAll(r, "stuck",
			func(r *workflow.Run) string { return savedResult(workflow.Call(r, "take", savedTake, r.Key, 7)) },
			func(r *workflow.Run) string {
				_ = r.Sleep("nap", time.Second)
				return savedResult(workflow.Child(r, "child", savedFlow, r.Key+"/child", savedOrder{"sleep", 1}))
			},
			func(r *workflow.Run) string {
				_ = r.Sleep("nap", 2*time.Second)
				return savedResult(s.step(r, "unstorable")) + " " + savedResult(savedNote.Wait(r, time.Hour))
			}), nil
	}
	return s.finished(r) + " " + s.underWay(r) + " " + savedResult(s.step(r, "first")), nil
}

// finished makes a call of each sort, all of which have ended by the save.
func (s *savedShop) finished(r *workflow.Run) string {
	return strings.Join([]string{
		savedResult(s.step(r, "first")),
		savedResult(s.step(r, "refused")),
		savedResult(s.step(r, "exhausted", workflow.Tries(2))),
		savedResult("slept", r.Sleep("nap", time.Minute)),
		savedResult(savedNote.Wait(r, time.Hour)),
		savedResult(savedNote.Wait(r, time.Minute)),
		r.Now().UTC().Format("15:04"),
		savedResult("sent", workflow.Send(r, "take", savedTake, "nails", 1)),
		savedResult(workflow.Call(r, "take", savedTake, "nails", 2)),
		savedResult(workflow.Call(r, "take", savedTake, "nails", -1)),
		savedResult(workflow.Child(r, "child", savedFlow, "ended child", savedOrder{"sleep", 0})),
		savedResult(workflow.Child(r, "child", savedFlow, "succeeded", savedOrder{"sleep", 0})),
	}, " ")
}

// underWay makes a call of each sort that can be under way at the save.
func (s *savedShop) underWay(r *workflow.Run) string {
	return savedAll(r, "under way",
		func(r *workflow.Run) string { return savedResult(s.step(r, "failing")) },
		func(r *workflow.Run) string {
			return savedResult(s.step(r, "unfinished", workflow.TimeLimit(time.Hour)))
		},
		func(r *workflow.Run) string { return savedResult("slept", r.Sleep("nap", time.Hour)) },
		func(r *workflow.Run) string { return savedResult(savedNote.Wait(r, 24*time.Hour)) },
		func(r *workflow.Run) string {
			return savedAll(r, "others",
				func(r *workflow.Run) string { return savedResult(workflow.Call(r, "fetch", savedFetch, "north", 5)) },
				func(r *workflow.Run) string { return savedResult(workflow.Call(r, "take", savedTake, "slow", 6)) },
				func(r *workflow.Run) string {
					return savedResult(workflow.Child(r, "child", savedFlow, "sleeping child", savedOrder{"sleep", 60}))
				})
		})
}

// saveRuns returns the records of runs in every state.
func saveRuns(t *testing.T) (dump string) {
	kept := store.Memory()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		s := new(savedShop)
		flow := r.Deploy(s.hostFlow)
		r.Deploy(s.hostStock)
		start := func(key, plan string, count int) {
			testutil.OK(t, savedFlow.Start(r.Ctx, key, savedOrder{plan, count}))
		}
		note := func(key, text string) {
			testutil.OK(t, savedNote.Send(r.Ctx, key, savedOrder{text, 1}, entity.ID(text)))
		}
		start("succeeded", "sleep", 0)
		start("failed", "fail", 0)
		start("cancelled", "wait", 0)
		start("undoing", "wait", 60)
		start("waiting \xff", "wait", 0)
		start("parked", "park", 0)
		start("parked and cancelled", "park", 0)
		start("everything", "everything", 0)
		note("everything", "early")
		time.Sleep(30 * time.Minute)
		note("parked", "kept")
		for _, key := range []string{"cancelled", "undoing", "parked and cancelled"} {
			testutil.OK(t, savedFlow.Cancel(r.Ctx, key, "no longer wanted"))
		}
		synctest.Wait()
		testutil.OK(t, flow.Undeploy(r.Ctx))
		start("unstarted", "wait", 0)
		note("unstarted", "in the inbox")
		time.Sleep(savedAt - 30*time.Minute)
		synctest.Wait()
		dump = testutil.Must(storetest.Dump(t.Context(), kept.Backend()))
	}, vertigo.WithStore(kept), vertigo.WithoutWatchdog())
	return dump
}

func TestTheRunsSavedInFormat2GoOn(t *testing.T) {
	finishSavedRuns(t, string(testutil.Must(os.ReadFile(savedFile))))
}

func TestTheSameRunsGoOnAsThisVersionSavesThem(t *testing.T) {
	dump := saveRuns(t)
	if *saveRunsTo != "" {
		testutil.OK(t, os.WriteFile(*saveRunsTo, []byte(dump), 0o600))
	}
	finishSavedRuns(t, dump)
}

func finishSavedRuns(t *testing.T, dump string) {
	kept := store.Memory()
	testutil.OK(t, storetest.Load(t.Context(), kept.Backend(), dump))
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		time.Sleep(savedAt)
		checkSavedStatuses(t, r)
		s := &savedShop{isMended: true}
		r.Deploy(s.hostStock)
		r.Deploy(hostSavedDepot)
		r.Deploy(s.hostFlow)
		testutil.OK(t, savedFlow.Start(r.Ctx, "succeeded", savedOrder{"sleep", 0}))
		testutil.Is(t, savedFlow.Start(r.Ctx, "succeeded", savedOrder{"sleep", 1}), entity.ErrIDReused)
		testutil.OK(t, savedNote.Send(r.Ctx, "everything", savedOrder{"late", 2}))
		testutil.OK(t, savedNote.Send(r.Ctx, "waiting \xff", savedOrder{"late", 3}))
		time.Sleep(time.Hour)

		for key, want := range savedResults {
			testutil.Equal(t, key+": "+savedResult(savedFlow.Await(testutil.Within(t, r.Ctx, time.Second), key)), key+": "+want)
		}
		testutil.Are(t, slices.Sorted(slices.Values(s.tries.All())), savedTries...)
		for key, want := range map[string]int{"nails": 3, "slow": 6, "parked": 7} {
			testutil.Equal(t, testutil.Must(savedTake.Request(r.Ctx, key, 0)), want)
		}
		testutil.Equal(t, testutil.Must(savedFetch.Request(r.Ctx, "north", 0)), 5)
		testutil.Equal(t, testutil.Must(savedFlow.Status(r.Ctx, "undoing")).Ended.Format("15:04"), "01:30")

		time.Sleep(8 * 24 * time.Hour)
		for key := range savedResults {
			testutil.Is(t, testutil.Err(savedFlow.Status(r.Ctx, key)), workflow.ErrNotFound)
		}
	}, vertigo.WithStore(kept), vertigo.WithoutWatchdog())
}

// checkSavedStatuses reads the runs before they have a host.
func checkSavedStatuses(t *testing.T, r *testutil.Runtime) {
	for state, want := range map[workflow.State][]string{
		workflow.Running:   {"everything", "sleeping child", "undoing", "waiting \xff"},
		workflow.Parked:    {"parked", "parked and cancelled"},
		workflow.Succeeded: {"ended child", "parked and cancelled/child", "parked/child", "succeeded"},
		workflow.Failed:    {"failed"},
		workflow.Cancelled: {"cancelled"},
	} {
		var keys []string
		for status, err := range savedFlow.List(r.Ctx, state) {
			testutil.OK(t, err)
			testutil.Equal(t, testutil.Must(savedFlow.Status(r.Ctx, status.Key)).State, state)
			keys = append(keys, status.Key)
		}
		testutil.Are(t, slices.Sorted(slices.Values(keys)), want...)
	}
	testutil.Equal(t, testutil.Must(savedFlow.Status(r.Ctx, "unstarted")).State, workflow.Running)
	testutil.Says(t, testutil.Must(savedFlow.Status(r.Ctx, "parked")).Err, `"unstorable"`)
	steps := testutil.Must(savedFlow.Status(r.Ctx, "everything")).Steps
	failing := steps[slices.IndexFunc(steps, func(s workflow.StepStatus) bool { return s.Name == "failing" })]
	testutil.Says(t, failing.Err, "down")
	testutil.Equal(t, failing.Attempts > 20 && !failing.Done, true)
}

// A step's result is 1 if it is from before the save, and 2 if from after.
var savedResults = map[string]string{
	"succeeded":            "slept",
	"failed":               "failure(402 no funds)",
	"cancelled":            "cancelled",
	"undoing":              "cancelled",
	"waiting \xff":         "{late 3} version 3",
	"unstarted":            "{in the inbox 1} version 4",
	"sleeping child":       "slept",
	"parked":               "[7 slept 2 {kept 1}]",
	"parked and cancelled": "[7 slept cancelled cancelled]",
	"everything": "1 failure(402 no funds) error(down) slept {early 1} timeout 00:02 sent 3 failure(400 negative) slept reused " +
		"[2 2 slept {late 2} [5 6 slept]] 2",
}

// savedTries are all that the saved runs have left to do. Others' systems hold the ids, so those never change.
var savedTries = []string{
	"everything: failing 0dbbfdc5b802125492412f9293aaa076",
	"everything: first ba28b35075f0555acc8c3f5a5b1d54df",
	"everything: unfinished 9276a02fdb31de7a6d7bd133b01d407c",
	"parked: unstorable a1bb120a0b7abbfc92db7fb802f46fe5",
	"undoing: undo ends 682f084a0dc8b2ea87f4caf810294e33",
	"unstarted: first 3c9eabfa25fa5de50751629e464789a6",
}
