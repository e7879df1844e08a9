package main

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/internal/rig"
)

func TestEveryOrderEndsAcrossCrashesAReplaceAndASignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out, stderr strings.Builder
		untilSignal, cancel := context.WithTimeout(t.Context(), 6010*time.Millisecond) // with a payment under way
		defer cancel()
		code := launcher.Run(untilSignal, []string{"run", "shop", "--config", "shop.yaml"}, verticles(&out),
			launcher.Output(&out, &stderr), launcher.RuntimeOptions(vertigo.WithLogger(slog.New(slog.DiscardHandler))))
		rig.Equal(t, code, launcher.ExitClean)
		rig.Has(t, out.String(), "Shaky Pay", "Steady Pay", "the payment failed", "out of stock", "300 placed", " 0 open")
		rig.Equal(t, strings.Count(out.String(), "order "), 300)
	})
}
