package embedded_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type logLines struct{ testutil.List[string] }

func (l *logLines) Write(line []byte) (int, error) {
	l.Add(string(line))
	return len(line), nil
}

func TestADeadPeerIsLoggedOnceAndWhenItIsBack(t *testing.T) {
	testbroker.Require(t)
	t.Parallel()
	addrs := testutil.Must(freeAddresses(2))
	_, port, _ := strings.Cut(addrs[1], ":")
	var lines logLines
	s := testutil.Must(embedded.Start(t.TempDir(), embedded.Cluster(addrs[0], addrs...), embedded.Logger(slog.New(slog.NewTextHandler(&lines, nil)))))
	defer func() { testutil.OK(t, s.Close()) }()
	count := func(part string) int { return strings.Count(strings.Join(lines.All(), ""), part) }
	await := func(part string, n int) {
		testutil.Has(t, lines.Await(t, part, func(line string) bool { return strings.Contains(line, part) && count(part) >= n }), port)
	}
	dir := t.TempDir()
	await("cannot be reached", 1)
	peer := start(t, dir, embedded.Cluster(addrs[1], addrs...))
	await("is back", 1)
	testutil.OK(t, peer.Close())
	await("cannot be reached", 2)
	time.Sleep(2500 * time.Millisecond) // the server dials again each second, and gives no sign of it
	start(t, dir, embedded.Cluster(addrs[1], addrs...))
	await("is back", 2)
	testutil.Are(t, []int{count("cannot be reached"), count("is back"), count("trying to connect")}, 2, 2, 0)
	testutil.Equal(t, count(`level=WARN msg="another NATS server cannot be reached"`), 2) // a restart of a peer is no error
}

func TestServersThatStartOneAfterAnotherDoNotReportEachOther(t *testing.T) {
	t.Parallel()
	addrs := testutil.Must(freeAddresses(2))
	var lines logLines
	logger := embedded.Logger(slog.New(slog.NewTextHandler(&lines, &slog.HandlerOptions{Level: slog.LevelWarn})))
	began := time.Now()
	for _, addr := range addrs {
		start(t, t.TempDir(), embedded.Cluster(addr, addrs...), logger)
	}
	if time.Since(began) > 4*time.Second {
		t.Skip("the second server took so long to start that the first may rightly report it")
	}
	for _, line := range lines.All() {
		if strings.Contains(line, "cannot be reached") && strings.Contains(line, addrs[1]) {
			t.Errorf("it logged %s", line)
		}
	}
}
