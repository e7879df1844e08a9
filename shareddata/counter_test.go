package shareddata_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/shareddata"
)

func TestCounter(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		c := shareddata.NewCounter("c", opts...)
		testutil.Equal(t, testutil.Must(c.Get(r.Ctx)), 0)
		testutil.Equal(t, testutil.Must(c.Add(r.Ctx, -2)), -2)
		testutil.Equal(t, testutil.Must(c.Add(r.Ctx, 0)), -2)
		testutil.Says(t, testutil.Err(c.Add(r.Ctx, math.MinInt64)), "overflow")
		testutil.Equal(t, testutil.Must(c.CompareAndSet(r.Ctx, 0, 5)), false)
		testutil.Equal(t, testutil.Must(c.CompareAndSet(r.Ctx, -2, math.MaxInt64)), true)
		testutil.Says(t, testutil.Err(c.Add(r.Ctx, 1)), "overflow")
		testutil.Equal(t, testutil.Must(shareddata.NewCounter("other", opts...).Get(r.Ctx)), 0)
		testutil.Equal(t, testutil.Must(c.CompareAndSet(r.Ctx, math.MaxInt64, 0)), true)
		testutil.Equal(t, testutil.Must(c.Get(r.Ctx)), 0)
	})
}

func TestEachAddGetsItsOwnValue(t *testing.T) {
	everywhere(t, func(t *testing.T, r *testutil.Runtime, opts []shareddata.Option) {
		got := make([]int, 500)
		together(r, len(got), func(ctx context.Context, i int) {
			got[i] = int(testutil.Must(shareddata.NewCounter("c", opts...).Add(ctx, 1))) - 1
		})
		slices.Sort(got)
		testutil.Are(t, got, testutil.Count(len(got))...)
	})
}
