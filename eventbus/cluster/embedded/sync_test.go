package embedded

import (
	"log/slog"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// No client can see this setting, and only a power cut would show its lack.
func TestJetStreamSyncsEachWrite(t *testing.T) {
	short.Skip(t, "it starts a NATS server")
	s := testutil.Must(Start(t.TempDir(), Logger(slog.New(slog.DiscardHandler))))
	testutil.Equal(t, s.current.Load().server.JetStreamConfig().SyncAlways, true)
	testutil.OK(t, s.Close())
}
