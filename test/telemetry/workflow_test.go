package telemetry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

var (
	errand = workflow.New[string, int]("errand")
	chore  = workflow.New[string, int]("chore")
)

func hostFlow(r *testutil.Runtime, w workflow.Workflow[string, int], fn func(*workflow.Run, string) (int, error)) *deploy.Deployment {
	return r.Deploy(func(ctx *vertigo.Context) error { return w.Host(ctx, fn) })
}

func idleStep(context.Context, string) (int, error) { return 0, nil }

func settle(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// erring returns a function whose one step does what its input says. A step that is deaf returns once released is closed.
func erring(released <-chan struct{}) func(*workflow.Run, string) (int, error) {
	var tries atomic.Int32
	return func(r *workflow.Run, what string) (int, error) {
		return workflow.Step(r, what, func(ctx context.Context, _ string) (int, error) {
			switch what {
			case "flaky":
				time.Sleep(2 * time.Second)
				if tries.Add(1) == 1 {
					return 0, errors.New("not now")
				}
			case "refused":
				return 0, &eventbus.Failure{Code: 402, Message: "no"}
			case "panic":
				panic("broken")
			case "slow", "cancelled":
				<-ctx.Done()
				return 0, ctx.Err()
			case "deaf":
				<-released
			}
			return 0, nil
		}, workflow.Tries(2), workflow.TimeLimit(time.Minute))
	}
}

func TestEachTryOfAStepIsMeasuredAndTracedWithItsError(t *testing.T) {
	metrics, collect := prometheusOption(t)
	spans := newRecorder()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		released := make(chan struct{})
		hostFlow(r, errand, erring(released))
		for _, what := range []string{"flaky", "flaky", "refused", "panic", "slow", "cancelled", "deaf"} {
			testutil.OK(t, errand.Start(r.Ctx, what, what))
		}
		settle(time.Second)
		testutil.Are(t, collect().values("vertigo_workflow_active", `vertigo_workflow_name="errand"`), 4)
		testutil.OK(t, errand.Cancel(r.Ctx, "cancelled", ""))
		settle(time.Hour)
		var got []string
		for _, span := range spans.Ended() {
			attributes := attribute.NewSet(span.Attributes()...)
			key, _ := attributes.Value("vertigo.workflow.key")
			attempt, _ := attributes.Value("vertigo.workflow.step.attempt")
			kind, _ := attributes.Value("error.type")
			if span.Name() == "step errand."+key.AsString() {
				got = append(got, fmt.Sprint(key.AsString(), " ", attempt.AsInt64(), " ", kind.AsString()))
			}
		}
		slices.Sort(got)
		testutil.Are(t, got, "cancelled 1 canceled", "deaf 1 timeout", "deaf 2 timeout", "flaky 1 _OTHER", "flaky 2 ", "panic 1 panic",
			"refused 1 failure", "slow 1 timeout", "slow 2 timeout")
		close(released)
		synctest.Wait()

		seen := collect()
		testutil.Are(t, seen.values("vertigo_workflow_started_total", `vertigo_workflow_name="errand"`), 6)
		testutil.Are(t, seen.values("vertigo_workflow_parked_total"), 1)
		testutil.Are(t, seen.values("vertigo_workflow_active"), 0)
		for state, want := range map[string]float64{"succeeded": 1, "failed": 3, "cancelled": 1} {
			testutil.Are(t, seen.values("vertigo_workflow_run_duration_seconds_count", `vertigo_workflow_state="`+state+`"`), want)
		}
		testutil.Are(t, seen.values("vertigo_workflow_run_duration_seconds_sum", `"cancelled"`), 1)
		const tries, took = "vertigo_workflow_step_duration_seconds_count", "vertigo_workflow_step_duration_seconds_sum"
		testutil.Are(t, seen.values(took, `vertigo_workflow_step_name="flaky"`), 2, 2)
		testutil.Are(t, seen.values(took, `"deaf"`), 2*61)
		testutil.Are(t, seen.values(tries, `error_type="timeout"`), 2, 2)
		for _, kind := range []string{"_OTHER", "failure", "panic", "canceled"} {
			testutil.Are(t, seen.values(tries, `error_type="`+kind+`"`), 1)
		}
	}, metrics, spans.option(), vertigo.WithStore(store.Memory()))
}

// refusingStore refuses each commit that writes to a table, while it has one.
type refusingStore struct {
	storage.Backend
	table   atomic.Pointer[storage.Table]
	refused atomic.Int32
}

func (s *refusingStore) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	table := s.table.Load()
	if table != nil && slices.ContainsFunc(writes, func(w storage.Write) bool { return w.Key.Table == *table }) {
		s.refused.Add(1)
		return 0, storage.ErrRefused
	}
	return s.Backend.Commit(ctx, writes)
}

func TestWhatARunCouldNotCommitIsNotCounted(t *testing.T) {
	metrics, collect := prometheusOption(t)
	faulty := &refusingStore{Backend: storage.NewMemory()}
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		counts := func() []float64 {
			settle(10 * time.Minute)
			seen := collect()
			return slices.Concat(seen.values("vertigo_workflow_started_total"), seen.values("vertigo_workflow_step_duration_seconds_count"),
				seen.values("vertigo_workflow_run_duration_seconds_count"))
		}
		hostFlow(r, errand, func(run *workflow.Run, _ string) (int, error) { return workflow.Step(run, "only", idleStep) })
		faulty.table.Store(new(storage.Runs))
		testutil.Equal(t, errand.Start(r.Ctx, "a", "") != nil, true)
		testutil.Are(t, counts())

		faulty.table.Store(new(storage.Journals))
		faulty.refused.Store(0)
		testutil.OK(t, errand.Start(r.Ctx, "a", ""))
		for faulty.refused.Load() == 0 {
			settle(time.Millisecond)
		}
		testutil.Are(t, collect().values("vertigo_workflow_step_duration_seconds_count"))
		faulty.table.Store(nil)
		testutil.Are(t, counts(), 1, 1, 1)
	}, metrics, vertigo.WithStore(storage.AsStore(faulty)))
}

func TestStepsPastAWorkflowsFirstHundredShareALabelAndASpanName(t *testing.T) {
	metrics, collect := prometheusOption(t)
	spans := newRecorder()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		hostFlow(r, errand, func(run *workflow.Run, _ string) (n int, err error) {
			for i := 0; i < 130 && err == nil; i++ {
				n, err = workflow.Step(run, fmt.Sprint("item ", i), idleStep)
			}
			return n, err
		})
		hostFlow(r, chore, func(run *workflow.Run, _ string) (int, error) { return workflow.Step(run, "sweep", idleStep) })
		for _, w := range []workflow.Workflow[string, int]{errand, chore} {
			testutil.OK(t, w.Start(r.Ctx, "a", ""))
			testutil.Must(w.Await(r.Ctx, "a"))
		}
		synctest.Wait()
		const tries = "vertigo_workflow_step_duration_seconds_count"
		seen := collect()
		testutil.Equal(t, len(seen.values(tries, `"errand"`)), 101)
		testutil.Are(t, seen.values(tries, `"errand"`, `"_OTHER"`), 30)
		testutil.Are(t, seen.values(tries, `"chore"`, `"sweep"`), 1)
		unnamed := slices.DeleteFunc(spans.paths(), func(path string) bool { return !strings.HasSuffix(path, "> step") })
		testutil.Equal(t, len(unnamed), 30)
	}, metrics, spans.option(), vertigo.WithStore(store.Memory()))
}

func TestARunStaysInTheTraceOfItsStartAcrossARestart(t *testing.T) {
	spans, kept := newRecorder(), vertigo.WithStore(store.Memory())
	metrics, collect := prometheusOption(t)
	for _, restarted := range []bool{false, true} {
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			r.Deploy(hostMeters)
			hostFlow(r, chore, func(run *workflow.Run, _ string) (int, error) { return workflow.Step(run, "sweep", idleStep) })
			hostFlow(r, errand, func(run *workflow.Run, _ string) (int, error) {
				return 0, errors.Join(
					testutil.Err(workflow.Step(run, "before", idleStep)),
					run.Sleep("rest", time.Hour),
					testutil.Err(workflow.Step(run, "after", func(ctx context.Context, _ string) (int, error) {
						testutil.Equal(t, baggage.FromContext(ctx).Member("tenant").Value(), "acme")
						return 0, jobs.Publish(ctx, 1)
					})),
					workflow.Send(run, "tell", count, "a", ""),
					testutil.Err(workflow.Call(run, "ask", count, "b", "")),
					testutil.Err(workflow.Child(run, "delegate", chore, "c", "")))
			})
			if restarted {
				settle(2 * time.Hour)
				return
			}
			ctx, span := spans.provider.Tracer("test").Start(r.Ctx, "caller")
			defer span.End()
			testutil.OK(t, errand.Start(baggage.ContextWithBaggage(ctx, testutil.Must(baggage.Parse("tenant=acme"))), "a", ""))
			settle(time.Minute)
			testutil.Are(t, collect().values("vertigo_workflow_replays_total"))
		}, metrics, spans.option(), kept)
	}
	const start = "caller > request workflow/errand.start > turn workflow/errand.start > "
	const child, answered = "send workflow/chore.start > turn workflow/chore.start > ", "turn workflow/errand.answer"
	var got []string
	for _, path := range spans.paths("commit") { // which turns share one is a matter of timing
		got = append(got, strings.Replace(path, start, "… ", 1))
	}
	testutil.Are(t, got,
		"… send meter.count > turn meter.count",
		"… send meter.count > turn meter.count > "+answered,
		"… "+child+"send workflow/errand.answer > "+answered,
		"… "+child+"step chore.sweep",
		"… step errand.after > publish jobs",
		"… step errand.before")
	testutil.Are(t, collect().values("vertigo_workflow_replays_total", `"errand"`), 1)
	testutil.Are(t, collect().values("vertigo_workflow_run_duration_seconds_sum", `"errand"`), 3600)
}

func TestWithNoProviderAStepStillGetsTheTraceOfItsStart(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, span := newRecorder().provider.Tracer("test").Start(r.Ctx, "caller")
		var seen trace.SpanID
		hostFlow(r, errand, func(run *workflow.Run, _ string) (int, error) {
			return workflow.Step(run, "look", func(ctx context.Context, _ string) (int, error) {
				seen = trace.SpanContextFromContext(ctx).SpanID()
				return 0, nil
			})
		})
		testutil.OK(t, errand.Start(ctx, "a", ""))
		testutil.Must(errand.Await(r.Ctx, "a"))
		testutil.Equal(t, seen, span.SpanContext().SpanID())
	}, vertigo.WithStore(store.Memory()))
}
