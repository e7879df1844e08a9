package telemetry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

var (
	meters = entity.NewKind[int]("meter")
	count  = entity.NewMethod[string, int](meters, "count")
)

func hostMeters(ctx *vertigo.Context) error {
	return meters.Host(ctx, count.Handle(func(t *entity.Turn[int], what string) (int, error) {
		*t.State++
		switch what {
		case "wait":
			return 0, vertigo.Sleep(t, 2*time.Second)
		case "fail":
			return 0, errors.New("not now")
		case "panic":
			panic("broken")
		case "send":
			return 0, count.Send(t, "next", "")
		case "cycle":
			return count.Request(t, t.Key, "")
		}
		return 0, nil
	}))
}

func TestPrometheusSeesEntitiesTurnsAndCommits(t *testing.T) {
	metrics, collect := prometheusOption(t)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		const kind = `vertigo_entity_kind="meter"`
		r.Deploy(hostMeters)
		synctest.Wait()
		for _, key := range []string{"a", "a", "b"} {
			count.RequestAsync(r.Ctx, key, "wait")
		}
		synctest.Wait()
		testutil.Are(t, collect().values("vertigo_entity_active", kind), 2)
		testutil.Are(t, collect().values("vertigo_entity_backlog", kind), 3)
		time.Sleep(time.Hour)
		seen := collect()
		testutil.Are(t, seen.values("vertigo_entity_active", kind), 0)
		testutil.Are(t, seen.values("vertigo_entity_backlog", kind), 0)
		testutil.Are(t, seen.values("vertigo_entity_turn_duration_seconds_sum", kind, `vertigo_entity_method="count"`), 6)
		testutil.Are(t, seen.values("vertigo_store_commit_size_sum"), 3+1) // and the kind's own record
		testutil.Are(t, seen.values("vertigo_store_commit_duration_seconds_count"), seen.values("vertigo_store_commit_size_count")...)

		testutil.Is(t, testutil.Err(count.Request(r.Ctx, "a", "cycle")), entity.ErrCycle)
		testutil.Are(t, collect().values("vertigo_entity_turn_duration_seconds_count", `error_type="cycle"`), 1)
	}, metrics, vertigo.WithStore(store.Memory()))
}

func TestStuckDeliveriesAreCountedAcrossARestartUntilTheyAreDropped(t *testing.T) {
	kept := vertigo.WithStore(store.Memory())
	for _, restarted := range []bool{false, true} {
		metrics, collect := prometheusOption(t)
		testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
			stuck := func() []float64 {
				time.Sleep(time.Minute)
				synctest.Wait()
				return append(collect().values("vertigo_entity_failing"), collect().values("vertigo_entity_parked")...)
			}
			r.Deploy(hostMeters)
			if !restarted {
				testutil.OK(t, errors.Join(count.Send(r.Ctx, "a", "fail"), count.Send(r.Ctx, "b", "panic"), count.Send(r.Ctx, "b", "panic")))
				testutil.Are(t, stuck(), 1, 2)
				return
			}
			testutil.Are(t, stuck(), 1, 2)
			for d, err := range meters.Stuck(r.Ctx) {
				testutil.OK(t, errors.Join(err, d.Retry(r.Ctx)))
			}
			testutil.Are(t, stuck(), 1, 2)
			for d, err := range meters.Stuck(r.Ctx) {
				testutil.OK(t, errors.Join(err, d.Drop(r.Ctx)))
			}
			testutil.Are(t, stuck(), 0, 0)
		}, metrics, kept)
	}
}

func TestATraceFollowsARequestThroughItsCommitAndItsSends(t *testing.T) {
	spans := newRecorder()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.Deploy(hostMeters)
		testutil.Must(count.Request(r.Ctx, "first", "send"))
		synctest.Wait()
		const turn = "request meter.count > turn meter.count > "
		testutil.Are(t, spans.paths(), turn+"commit", turn+"send meter.count > turn meter.count > commit")
		var got []string
		for _, span := range spans.Ended() {
			attributes := attribute.NewSet(span.Attributes()...)
			key, _ := attributes.Value("vertigo.entity.key")
			got = append(got, fmt.Sprint(span.SpanKind(), " ", key.AsString(), " ", len(span.Links())))
		}
		slices.Sort(got)
		testutil.Are(t, got, "client  1", "client  1", "client first 0", "consumer next 0", "producer next 0", "server first 0")
	}, spans.option(), vertigo.WithStore(store.Memory()))
}

func TestEveryFailedCallToAnEntityEndsItsSpansAndSaysWhy(t *testing.T) {
	spans := newRecorder()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		d := r.Deploy(hostMeters)
		testutil.Says(t, testutil.Err(count.Request(r.Ctx, "a", "panic")), "broken")
		testutil.Is(t, testutil.Err(count.Request(r.Ctx, "a", "cycle")), entity.ErrCycle)
		testutil.OK(t, d.Undeploy(context.Background()))
		testutil.Is(t, testutil.Err(count.Request(r.Ctx, "a", "")), eventbus.ErrNoHandlers)
		var got []string
		for _, span := range spans.Ended() {
			attributes := attribute.NewSet(span.Attributes()...)
			kind, _ := attributes.Value("error.type")
			got = append(got, strings.TrimSuffix(span.Name(), "meter.count")+kind.AsString())
		}
		testutil.Are(t, got, "turn panic", "request panic", "turn cycle", "request cycle", "request no_handlers")
		testutil.Equal(t, len(spans.Started()), len(got))
	}, spans.option(), vertigo.WithStore(store.Memory()))
}
