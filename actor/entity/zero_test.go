package entity_test

import (
	"context"
	"math"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestReadsAndPurgesNameWhatIsZeroOrNil(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(nil, byLine.Maintain())
		for says, given := range map[string]struct {
			ctx  context.Context
			kind entity.Kind[journal]
		}{
			"nil":            {nil, f.kind},
			"context":        {context.Background(), f.kind},
			"name of a kind": {f.Ctx, entity.Kind[journal]{}},
		} {
			ctx, kind := given.ctx, given.kind
			_, _, err := kind.Get(ctx, "a")
			testutil.Says(t, err, says)
			err = nil
			for _, failure := range kind.Watch(ctx, "a") {
				err = failure
			}
			testutil.Says(t, err, says)
			testutil.Says(t, kind.Purge(ctx, "a"), says)
			testutil.Says(t, kind.DropFeed(ctx, "copy"), says)
			testutil.Says(t, testutil.Err(lastOf(entity.NewIndex(kind, "x", byLastLine).List(ctx, "g"))), says)
		}
		testutil.Says(t, testutil.Err(lastOf(byLine.List(f.Ctx, "g", nil))), "option is nil")
		testutil.Says(t, testutil.Err(deploy.Func(f.Ctx, f.host(nil, entity.Index[journal]{}.Maintain()))), "name of an index")
		testutil.Says(t, f.add.Repeat(nil, "job", "@daily", ""), "not made by a host")
		testutil.Says(t, entity.Method[journal, string, int]{}.Repeat(nil, "job", "@daily", ""), "NewMethod")
		testutil.Equal(t, entity.Call{}.Header("any"), "")
	})
}

func TestTheLargestLimitsAreAsGoodAsNone(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper, entity.TurnLimit(math.MaxInt64), entity.MaxBytes(math.MaxInt64))
		time.Sleep(time.Second)
		testutil.OK(t, f.act.Send(f.Ctx, "a", "1h"))
		time.Sleep(time.Hour + time.Second)
		f.expect("a", "1h")
	})
}
