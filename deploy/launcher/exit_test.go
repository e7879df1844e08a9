package launcher_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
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

func TestGoexitInACleanUpSpoilsNoOther(t *testing.T) {
	last := errors.New("it never ran")
	code := launcher.Run(t.Context(), []string{"run", "show"}, verticles(io.Discard), launcher.Output(io.Discard, io.Discard),
		launcher.OnExit(func(ctx context.Context) error {
			last = ctx.Err()
			return nil
		}),
		launcher.OnExit(func(context.Context) error {
			runtime.Goexit()
			return nil
		}))
	testutil.OK(t, last)
	testutil.Equal(t, code, launcher.ExitFailed)
}

func TestAWrongValueInTheFileIsAUsageError(t *testing.T) {
	read := func(ctx *vertigo.Context) error { return ctx.Config(new(settings)) }
	for name, c := range map[string]struct {
		start startFunc
		want  int
	}{
		"returned":    {read, launcher.ExitUsage},
		"rounded":     {func(ctx *vertigo.Context) error { return ctx.Config(new(any)) }, launcher.ExitUsage},
		"not wrapped": {func(ctx *vertigo.Context) error { return errors.New(read(ctx).Error()) }, launcher.ExitUsage},
		"in a child":  {func(ctx *vertigo.Context) error { return readInChild(ctx, read) }, launcher.ExitUsage},
		"after Start": {func(ctx *vertigo.Context) error {
			ctx.After(0, func() { panic(read(ctx)) })
			return nil
		}, launcher.ExitUsage},
		"no pointer": {func(ctx *vertigo.Context) error { return ctx.Config(settings{}) }, launcher.ExitNotStarted},
		"another cause": {func(ctx *vertigo.Context) error {
			_ = read(ctx)
			return errors.New("no database")
		}, launcher.ExitNotStarted},
	} {
		path := filepath.Join(t.TempDir(), "c.yaml")
		testutil.OK(t, os.WriteFile(path, []byte("listenPort: eighty\nid: 9007199254740993\n"), 0o600))
		code := launcher.Run(t.Context(), []string{"run", "v", "-config", path, "-instances", "2"},
			launcher.Verticles{"v": func() vertigo.Verticle { return c.start }}, launcher.Output(io.Discard, io.Discard),
			launcher.DeployOptions(deploy.Supervise(actor.Stop())), launcher.RuntimeOptions(vertigo.WithLogger(slog.New(slog.DiscardHandler))))
		if code != c.want {
			t.Errorf("%s: the exit code is %d, want %d", name, code, c.want)
		}
	}
}

func readInChild(ctx *vertigo.Context, read func(*vertigo.Context) error) error {
	var whole json.RawMessage
	err := ctx.Config(&whole)
	if err != nil {
		return err
	}
	return testutil.Err(deploy.Func(ctx, read, deploy.Config(whole)))
}
