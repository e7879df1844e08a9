package embedded

import (
	"log/slog"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// No client can see this setting, and only a power cut would show its lack.
func TestJetStreamSyncsEachWrite(t *testing.T) {
	s := testutil.Must(Start(t.TempDir(), Logger(slog.New(slog.DiscardHandler))))
	testutil.Equal(t, s.server.JetStreamConfig().SyncAlways, true)
	testutil.OK(t, s.Close())
}
