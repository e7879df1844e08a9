package telemetry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

// hostFollowed deploys a kind with the feeds "quick" and "copy", which fails until isUp. It returns a way to change a state.
func hostFollowed(r *testutil.Runtime, name string, isUp *atomic.Bool) (change func()) {
	kind := entity.NewKind[int](name)
	add := entity.NewMethod[int, int](kind, "add")
	r.Deploy(func(ctx *vertigo.Context) error {
		return kind.Host(ctx, add.Handle(func(t *entity.Turn[int], n int) (int, error) {
			*t.State += n
			return *t.State, nil
		}), entity.Feed("quick", func(context.Context, []entity.Change[int]) error {
			return nil
		}), entity.Feed("copy", func(context.Context, []entity.Change[int]) error {
			if !isUp.Load() {
				return errors.New("not now")
			}
			return nil
		}))
	})
	synctest.Wait()
	return func() { testutil.Must(add.Request(r.Ctx, "a", 1)) }
}

// lags are rounded, since the clock of versions may run a little ahead.
func (s scrape) lags(kind, feed string) []float64 {
	lags := s.values("vertigo_entity_feed_lag_seconds", fmt.Sprintf("vertigo_entity_kind=%q", kind), fmt.Sprintf("vertigo_entity_feed=%q", feed))
	for i := range lags {
		lags[i] = math.Round(lags[i])
	}
	return lags
}

func TestAFeedsLagIsTheAgeOfItsOldestChange(t *testing.T) {
	metrics, collect := prometheusOption(t)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var isUp atomic.Bool
		change := hostFollowed(r, "tally", &isUp)
		testutil.Are(t, collect().lags("tally", "copy"), 0)
		for range 3 {
			change()
			time.Sleep(30 * time.Second)
		}
		seen := collect()
		testutil.Equal(t, slices.Contains(seen, "# TYPE vertigo_entity_feed_lag_seconds gauge"), true)
		testutil.Are(t, seen.lags("tally", "copy"), 90)
		testutil.Are(t, seen.lags("tally", "quick"), 0)
		isUp.Store(true)
		time.Sleep(2 * time.Minute)
		testutil.Are(t, collect().lags("tally", "copy"), 0)
		testutil.OK(t, r.Close(context.Background()))
		testutil.Are(t, collect().lags("tally", "copy"))
	}, metrics, vertigo.WithStore(store.Memory()))
}

func TestKindsWithNoLabelReportTheirGreatestLag(t *testing.T) {
	metrics, collect := prometheusOption(t)
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		for i := range 100 {
			kind := entity.NewKind[int](fmt.Sprint("labelled", i))
			get := entity.NewMethod[int, int](kind, "get")
			r.Deploy(func(ctx *vertigo.Context) error {
				return kind.Host(ctx, get.Handle(func(*entity.Turn[int], int) (int, error) { return 0, nil }))
			})
		}
		collect() // which gives out the labels
		for _, name := range []string{"first", "second"} {
			hostFollowed(r, name, new(atomic.Bool))()
			time.Sleep(10 * time.Second)
		}
		seen := collect()
		testutil.Are(t, seen.lags("_OTHER", "_OTHER"), 20)
		testutil.Equal(t, len(seen.values("vertigo_entity_feed_lag_seconds")), 1)
	}, metrics, vertigo.WithStore(store.Memory()))
}
