package launcher_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type startFunc func(*vertigo.Context) error

func (f startFunc) Start(ctx *vertigo.Context) error { return f(ctx) }

type stopping struct{ stop func() error }

func (stopping) Start(*vertigo.Context) error { return nil }
func (s stopping) Stop(context.Context) error { return s.stop() }

func verticles(out io.Writer) launcher.Verticles {
	of := func(v vertigo.Verticle) func() vertigo.Verticle { return func() vertigo.Verticle { return v } }
	return launcher.Verticles{
		"show": of(startFunc(func(ctx *vertigo.Context) error {
			var config json.RawMessage
			var compact bytes.Buffer
			err := errors.Join(ctx.Config(&config), json.Compact(&compact, config))
			if index, count := ctx.Instance(); index == 0 {
				fmt.Fprintln(out, count, ctx.Kind(), ctx.Args(), &compact)
			}
			deploy.StopSelf(ctx)
			return err
		})),
		"broken": of(startFunc(func(*vertigo.Context) error { return errors.New("no database") })),
		"crash":  of(startFunc(func(ctx *vertigo.Context) error { ctx.After(time.Millisecond, func() { panic("boom") }); return nil })),
		"polite": of(stopping{func() error { fmt.Fprintln(out, "stopped"); return nil }}),
		"stuck":  of(stopping{func() error { fmt.Fprintln(out, "stopping"); select {} }}),
	}
}

func run(t *testing.T, args ...string) (code int, output string) {
	var out, stderr bytes.Buffer
	code = launcher.Run(t.Context(), args, verticles(&out), launcher.Output(&out, &stderr),
		launcher.DeployOptions(deploy.Supervise(actor.Stop())),
		launcher.RuntimeOptions(vertigo.WithLogger(slog.New(slog.DiscardHandler))),
		launcher.Flag("fail", "fail with this `TEXT`", func(text string) (vertigo.Option, error) { return nil, errors.New(text) }))
	return code, out.String() + stderr.String()
}

func TestCommandsAndExitCodes(t *testing.T) {
	for _, c := range []struct {
		args, want string
		code       int
	}{
		{"list", "broken\ncrash\npolite\nshow\nstuck\n", 0},
		{"--help", "-fail TEXT", 0},
		{"run show -h", "Exit codes", 0},
		{"run show", "1 event loop [] null", 0},
		{"run --worker show --instances=3 -loops 1 a -b", "3 worker [a -b]", 0},
		{"run show -- -x", "[-x]", 0},
		{"run crash", "boom", 1},
		{"", "a command is needed", 2},
		{"walk", `no command "walk"`, 2},
		{"run", `"polite"`, 2},
		{"run nobody", `"polite"`, 2},
		{"run show --instances 0", "at least 1", 2},
		{"run show --colour", "-colour", 2},
		{"run show --config missing.json", "missing.json", 2},
		{"run broken", "no database", 3},
		{"run show --fail unreachable", "unreachable", 3},
	} {
		code, output := run(t, strings.Fields(c.args)...)
		if code != c.code || !strings.Contains(output, c.want) {
			t.Errorf("%q: got %d and %q, want %d and %q", c.args, code, output, c.code, c.want)
		}
	}
}

func TestANilOptionFailsTheStart(t *testing.T) {
	var stderr bytes.Buffer
	code := launcher.Run(t.Context(), []string{"list"}, nil, launcher.Output(io.Discard, &stderr), nil)
	testutil.Equal(t, code, launcher.ExitNotStarted)
	testutil.Has(t, stderr.String(), "an option is nil")
}

func runWith(t *testing.T, name, text string) (int, string) {
	path := filepath.Join(t.TempDir(), name)
	testutil.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return run(t, "run", "show", "--config", path)
}

func TestAFileAsEditorsSaveItLoadsLikeACleanOne(t *testing.T) {
	const want = `{"404":"no","big":9007199254740993,"day":"2026-01-02","name":"Zoë"}`
	utf16 := func(text string) string {
		saved := []byte{0xFF, 0xFE}
		for _, r := range text {
			saved = append(saved, byte(r), byte(r>>8))
		}
		return string(saved)
	}
	for name, clean := range map[string]string{
		"c.json": strings.ReplaceAll(want, ",", ",\n\t") + "\n",
		"c.YML":  "---\nname: Zoë\n404: no\nday: 2026-01-02\nbig: 9007199254740993\n---\n",
	} {
		windows := strings.ReplaceAll(clean, "\n", "\r\n")
		for _, text := range []string{clean, windows, "\uFEFF" + windows, utf16(windows), strings.TrimSpace(clean)} {
			_, output := runWith(t, name, text)
			testutil.Has(t, output, want)
		}
	}
}

func TestALargeMappingKeepsItsKeysAndWhatItMerges(t *testing.T) {
	text := "base: &base {k0: old, extra: kept}\nlarge:\n  <<: *base\n"
	for i := range 1000 {
		text += fmt.Sprintf("  k%d: %[1]d\n", i)
	}
	_, output := runWith(t, "c.yaml", text)
	testutil.Has(t, output, `"large":{"extra":"kept","k0":0,`, `"k999":999}`)
}

func TestABrokenFileGetsItsNameLineAndCause(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for _, c := range [][3]string{
		{"c.json", "{\n\"a\": 1,\n}", "line 3: invalid character '}'"},
		{"c.json", "{\"a\": {\"b\": 1,\n\"b\": 2}}", `line 2: the key "b" comes twice`},
		{"c.json", "{\n\"a\": \"caf\xe9\"}", "line 2: encoding: invalid UTF-8"},
		{"c.json", "", "line 1: unexpected end"},
		{"c.json", strings.Repeat("[", 100_000), "depth"},
		{"c.json", strings.Repeat(" ", 1<<20) + "1", "larger than the limit"},
		{"c.yaml", "a:\n\tb: 1\n", "line 2"},
		{"c.yaml", "a: b: c\n", "line 1"},
		{"c.yaml", "a: 1\na: 2\n", "line 2"},
		{"c.yaml", "a: 1\nb: -.inf\n", "line 2"},
		{"c.yaml", "a: 1\n---\nb: 2\n", "second document"},
		{"c.yaml", "a: 1\nb: *nowhere\nc: 1\n", "line 2"},
		{"c.yaml", "a:\n  b: 1\n  c: 2\n  d: [1\n", "line 4"},
		{"c.yaml", "a:\n  b: 1\n  c: 2\n  - z\n  d: 3\n", "line 4"},
		{"c.yaml", bomb, "aliasing"},
		{"c.toml", "", "must end in"},
	} {
		code, output := runWith(t, c[0], c[1])
		testutil.Equal(t, code, launcher.ExitUsage)
		testutil.Has(t, output, c[0], c[2])
	}
}

const asProgram = "LAUNCHER_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		launcher.Main(verticles(os.Stderr))
	}
	goleak.VerifyTestMain(m)
}

func TestSignals(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent these signals")
	}
	for _, c := range []struct {
		args  string
		steps []any // a line to wait for, or a signal to send
		code  int
	}{
		{"run polite", []any{"is running", syscall.SIGTERM, "stopped"}, launcher.ExitClean},
		{"run stuck", []any{"is running", syscall.SIGINT, "stopping", syscall.SIGINT}, launcher.ExitForced},
		{"run stuck -stop-timeout 10ms", []any{"is running", syscall.SIGINT, `Stop of "stuck"`}, launcher.ExitFailed},
	} {
		p := child.Command{Program: os.Args[0], Args: strings.Fields(c.args), Env: []string{asProgram + "=1"}, Stderr: child.Pipe}.StartFor(t)
		limit := time.AfterFunc(testutil.Patience, p.Kill)
		defer limit.Stop()
		lines := bufio.NewScanner(p.Output())
		for _, step := range c.steps {
			if signal, ok := step.(syscall.Signal); ok {
				testutil.OK(t, p.Signal(signal))
				continue
			}
			for !strings.Contains(lines.Text(), step.(string)) {
				if !lines.Scan() {
					t.Fatalf("%q never said %q", c.args, step)
				}
			}
		}
		testutil.Equal(t, p.ExitCode(), c.code)
	}
}
