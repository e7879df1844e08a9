package main

import (
	"bufio"
	"context"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/store/disk"
)

// programVariable makes the test's binary the example, with busier customers.
const programVariable = "ORDERS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(programVariable) != "" {
		launch(latency)
	}
	m.Run()
}

// startProgram runs the example in dir until it prints a line with that text. The function returned signals it, waits for
// its end, and returns what it printed.
func startProgram(t *testing.T, dir, text string, args ...string) (end func(os.Signal) (string, error)) {
	t.Helper()
	if testing.Short() {
		t.Skip("it starts processes")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	program := exec.CommandContext(ctx, must(os.Executable()), args...)
	program.Dir, program.Env = dir, append(os.Environ(), programVariable+"=1")
	pipe := must(program.StdoutPipe())
	program.Stderr = program.Stdout
	err := program.Start()
	if err != nil {
		t.Fatal(err)
	}
	var printed strings.Builder
	lines := bufio.NewScanner(io.TeeReader(pipe, &printed))
	for !strings.Contains(lines.Text(), text) {
		if !lines.Scan() {
			t.Fatalf("the program ended (%v) before it printed %q:\n%s", program.Wait(), text, &printed)
		}
	}
	return func(signal os.Signal) (string, error) {
		err := program.Process.Signal(signal)
		if err != nil {
			t.Fatal(err)
		}
		must(io.Copy(&printed, pipe))
		return printed.String(), program.Wait()
	}
}

// retrySuspects plays the operator. A step that is under way at kill after kill is taken for their cause, and its run is parked.
func retrySuspects(ctx context.Context) {
	for run, err := range fulfil.List(ctx, workflow.Parked) {
		if err == nil && strings.Contains(run.Err.Error(), "the process has died") {
			_ = fulfil.Retry(ctx, run.Key) // the audit reports a run that stays parked
		}
	}
}

func TestTheBooksAddUpThroughRealKills(t *testing.T) {
	dir := t.TempDir()
	var printed string
	for range 8 {
		end := startProgram(t, dir, "bank: charged")
		time.Sleep(rand.N(300 * time.Millisecond)) // the moment is meant to be any
		output, _ := end(os.Kill)
		printed += output
	}
	expectParts(t, printed, "goes on from last time")
	if strings.Contains(printed, "DATA RACE") {
		t.Error(printed)
	}

	rt := must(vertigo.New(vertigo.WithStore(must(disk.Open(filepath.Join(dir, "orders-data"))))))
	defer func() {
		err := rt.Close(context.Background())
		if err != nil {
			t.Error(err)
		}
	}()
	must(deploy.Verticle(rt.Context(), func() *town { return &town{out: quiet, orderEvery: time.Hour} }))
	must(deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		ctx.Every(time.Second, func() { retrySuspects(ctx) })
		return nil
	}))
	endings := audit(rt.Context(), t)
	t.Logf("%d orders", len(endings))
	expectParts(t, strings.Join(endings, "\n"), "shipped")
}

func TestTheTelemetryFlagsLeaveSpansInTheFile(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be interrupted there")
	}
	dir := t.TempDir()
	end := startProgram(t, dir, "SHIPPED", "-data", "elsewhere", "-traces", "spans.json", "-metrics", "127.0.0.1:0", "-inspect", ":0")
	printed, err := end(os.Interrupt)
	if err != nil {
		t.Errorf("got %v, want a clean exit:\n%s", err, printed)
	}
	expectParts(t, printed, "the live page is at http://127.0.0.1:")
	expectParts(t, string(must(os.ReadFile(filepath.Join(dir, "spans.json")))), "workflow/fulfil", "bank", "stock")
	must(os.Stat(filepath.Join(dir, "elsewhere")))
}
