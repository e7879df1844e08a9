package embedded

import (
	"log/slog"
	"strings"
	"syscall"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// No test can time a peer's stop to meet a write, so this gives the adapter what the server would.
func TestAWriteToAPeerThatHasStoppedIsOnlyAWarning(t *testing.T) {
	var log strings.Builder
	adapter := &logAdapter{logger: slog.New(slog.NewTextHandler(&log, nil))}
	adapter.Errorf("127.0.0.1:6222 - rid:20 - Error flushing: %v", syscall.EPIPE)
	testutil.Has(t, log.String(), "level=WARN", "Error flushing")
	testutil.Equal(t, strings.Contains(log.String(), "level=ERROR"), false)
	adapter.Errorf("Could not insert subscription: %v", syscall.EINVAL)
	testutil.Has(t, log.String(), "level=ERROR")
}
