package launcher_test

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestCleanUpsRunNewestFirstHoweverARunEnds(t *testing.T) {
	for want, args := range map[int][]string{
		launcher.ExitUsage:      {"run", "polite", "-config", filepath.Join(t.TempDir(), "missing.yaml")},
		launcher.ExitNotStarted: {"run", "polite", "-inspect", ":99999"},
	} {
		var ran []int
		cleanUp := func(n int) launcher.Option {
			return launcher.OnExit(func(context.Context) error { ran = append(ran, n); return errors.New("not flushed") })
		}
		testutil.Equal(t, launcher.Run(t.Context(), args, verticles(io.Discard), launcher.Output(io.Discard, io.Discard), cleanUp(1), cleanUp(2)), want)
		testutil.Are(t, ran, 2, 1)
	}
}

func TestACleanUpThatIsSlowOrPanicsSpoilsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stderr strings.Builder
		last := errors.New("it never ran")
		code := launcher.Run(t.Context(), []string{"run", "show"}, verticles(io.Discard), launcher.Output(io.Discard, &stderr),
			launcher.OnExit(func(ctx context.Context) error { last = ctx.Err(); return nil }),
			launcher.OnExit(func(context.Context) error { panic("boom") }),
			launcher.OnExit(func(ctx context.Context) error { <-ctx.Done(); return nil }))
		testutil.OK(t, last)
		testutil.Equal(t, code, launcher.ExitFailed)
		testutil.Has(t, stderr.String(), "boom")
	})
}
