package ha_test

import (
	"bufio"
	"flag"
	"io"
	"log/slog"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testutil"
)

var serverProgram = flag.String("nats-server", "", "a program to test against instead of the embedded server")

type broker interface {
	URL() string
	Close() error
}

type serverProcess struct {
	url  string
	kill func()
}

func (p serverProcess) URL() string  { return p.url }
func (p serverProcess) Close() error { p.kill(); return nil }

func startBroker(t *testing.T) broker {
	if *serverProgram == "" {
		return testutil.Must(embedded.Start(t.TempDir(), embedded.Logger(slog.New(slog.DiscardHandler))))
	}
	cmd := exec.Command(*serverProgram, "-js", "-sd", t.TempDir(), "-a", "127.0.0.1", "-p", "-1")
	log := testutil.Must(cmd.StderrPipe())
	testutil.OK(t, cmd.Start())
	kill := sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if _, address, ok := strings.Cut(lines.Text(), "client connections on "); ok {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return serverProcess{"nats://" + address, kill}
		}
	}
	kill()
	t.Fatal("the server did not start")
	return nil
}
