package main

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/launcher"
)

func expectParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestEveryOrderEndsAcrossCrashesAReplaceAndASignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out, stderr strings.Builder
		untilSignal, cancel := context.WithTimeout(t.Context(), 6010*time.Millisecond) // with a payment under way
		defer cancel()
		shipped, err := os.ReadFile("shop.yaml")
		if err != nil {
			t.Fatal(err)
		}
		config := filepath.Join(t.TempDir(), "shop.yaml") // as shipped, but with no socket, which would stop the clock
		if err := os.WriteFile(config, bytes.Replace(shipped, []byte("localhost:8080"), []byte(`""`), 1), 0o600); err != nil {
			t.Fatal(err)
		}
		code := launcher.Run(untilSignal, []string{"run", "shop", "--config", config}, verticles(&out),
			launcher.Output(&out, &stderr), launcher.RuntimeOptions(vertigo.WithLogger(slog.New(slog.DiscardHandler))))
		if code != launcher.ExitClean {
			t.Errorf("got exit code %d, want a clean exit", code)
		}
		expectParts(t, out.String(), "Shaky Pay", "Steady Pay", "the payment failed", "out of stock", "300 placed", " 0 open")
		if got := strings.Count(out.String(), "order "); got != 300 {
			t.Errorf("got %d orders, want 300", got)
		}
	})
}

func TestTheTelemetryFlagsLeaveSpansInTheFile(t *testing.T) {
	dir, out := t.TempDir(), new(strings.Builder)
	config, spans := filepath.Join(dir, "shop.json"), filepath.Join(dir, "spans.json")
	if err := os.WriteFile(config, []byte(`{"listen": "", "orders": 2, "orderEvery": 1}`), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{"run", "shop", "-config", config, "-traces", spans, "-metrics", "127.0.0.1:0", "-inspect", ":0"}
	code := launcher.Run(t.Context(), args, verticles(io.Discard), append(new(telemetry).flags(), launcher.Output(out, out))...)
	if code != launcher.ExitClean {
		t.Errorf("got exit code %d, want a clean exit", code)
	}
	expectParts(t, out.String(), "the live page is at http://127.0.0.1:")
	written, err := os.ReadFile(spans)
	if err != nil {
		t.Fatal(err)
	}
	expectParts(t, string(written), "request orders.place", "process payment.charge", "process orders.audit")
}
