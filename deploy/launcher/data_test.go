package launcher_test

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/disk"
)

func runWithData(t *testing.T, args string) (code int, output string) {
	var out, stderr bytes.Buffer
	all := verticles(&out)
	all["keep"] = func() vertigo.Verticle {
		return startFunc(func(ctx *vertigo.Context) error {
			defer deploy.StopSelf(ctx)
			return testutil.Err(storeclient.Of(ctx, (*core.Context)(ctx).Runtime()))
		})
	}
	code = launcher.Run(t.Context(), strings.Fields(args), all, launcher.Output(&out, &stderr), launcher.Data(disk.Open),
		launcher.Flag("fail", "", func(text string) (vertigo.Option, error) { return nil, errors.New(text) }),
		launcher.Flag("invalid", "", func(string) (vertigo.Option, error) { return vertigo.WithEventLoops(-1), nil }))
	return code, out.String() + stderr.String()
}

func TestDataIsClosedHoweverTheRunEnds(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		args, want string
		code       int
	}{
		{"run keep -data kept", "is running", 0},
		{"run keep -data overridden -data kept", "is running", 0},
		{"run keep", "there is no store", 3},
		{"run keep", "with -data DIR", 3},
		{"run broken -data kept", "no database", 3},
		{"run keep -data kept -fail unreachable", "unreachable", 3},
		{"run keep -data kept -invalid option", "-1", 3},
		{"run keep -data unused -config missing.json", "missing.json", 2},
		{"run keep -data=", "name is empty", 2},
		{"--help", "-data DIR", 0},
	} {
		code, output := runWithData(t, c.args)
		testutil.Equal(t, code, c.code)
		testutil.Has(t, output, c.want)
		testutil.Equal(t, len(testutil.Must(os.ReadDir("."))), 1)
		kept, err := disk.Open("kept") // which fails while it is open
		testutil.OK(t, err)
		testutil.OK(t, kept.Close())
	}
}

func TestDataThatIsInUseFailsTheStart(t *testing.T) {
	t.Chdir(t.TempDir())
	kept := testutil.Must(disk.Open("kept"))
	code, output := runWithData(t, "run keep -data kept")
	testutil.Equal(t, code, launcher.ExitNotStarted)
	testutil.Has(t, output, "in use", `"kept"`)
	testutil.OK(t, kept.Close())
}

func TestDataFlagIsThereOnlyIfAskedFor(t *testing.T) {
	code, output := run(t, "run", "show", "-data", t.TempDir())
	testutil.Equal(t, code, launcher.ExitUsage)
	testutil.Has(t, output, "-data")
}
