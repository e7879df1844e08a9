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
	"github.com/vertigo/vertigo/internal/testutil"
)

func TestEveryOrderEndsAcrossCrashesAReplaceAndASignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out, stderr strings.Builder
		untilSignal, cancel := context.WithTimeout(t.Context(), 6010*time.Millisecond) // with a payment under way
		defer cancel()
		config := filepath.Join(t.TempDir(), "shop.yaml") // as shipped, but with no socket, which would stop the clock
		testutil.OK(t, os.WriteFile(config, bytes.Replace(testutil.Must(os.ReadFile("shop.yaml")), []byte("localhost:8080"), []byte(`""`), 1), 0o600))
		code := launcher.Run(untilSignal, []string{"run", "shop", "--config", config}, verticles(&out),
			launcher.Output(&out, &stderr), launcher.RuntimeOptions(vertigo.WithLogger(slog.New(slog.DiscardHandler))))
		testutil.Equal(t, code, launcher.ExitClean)
		testutil.Has(t, out.String(), "Shaky Pay", "Steady Pay", "the payment failed", "out of stock", "300 placed", " 0 open")
		testutil.Equal(t, strings.Count(out.String(), "order "), 300)
	})
}

func TestTheTelemetryFlagsLeaveSpansInTheFile(t *testing.T) {
	dir, out := t.TempDir(), new(strings.Builder)
	config, spans := filepath.Join(dir, "shop.json"), filepath.Join(dir, "spans.json")
	testutil.OK(t, os.WriteFile(config, []byte(`{"listen": "", "orders": 2, "orderEvery": 1}`), 0o600))
	args := []string{"run", "shop", "-config", config, "-traces", spans, "-metrics", "127.0.0.1:0", "-inspect", ":0"}
	code := launcher.Run(t.Context(), args, verticles(io.Discard), append(new(telemetry).flags(), launcher.Output(out, out))...)
	testutil.Equal(t, code, launcher.ExitClean)
	testutil.Has(t, out.String(), "the live page is at http://127.0.0.1:")
	testutil.Has(t, string(testutil.Must(os.ReadFile(spans))), "request orders.place", "process payment.charge", "process orders.audit")
}
