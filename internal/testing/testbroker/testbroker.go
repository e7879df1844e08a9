// Package testbroker starts NATS servers for tests, on loopback and with JetStream. They run in the process,
// unless the environment variable VERTIGO_NATS_SERVER names a nats-server binary to run instead.
// In a short run it skips the test.
package testbroker

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// Broker is a running server. It ends with its test.
type Broker struct {
	t      testing.TB
	dir    string
	url    string
	reload func() error
	stop   func()
}

// Require skips the test in a short run. Only a test that starts a server by other means need call it.
func Require(t testing.TB) {
	t.Helper()
	short.Skip(t, "it starts a NATS server")
}

// Embedded starts the server of package embedded, whatever the environment says, and closes it when the test ends.
// It logs nothing, unless an option gives it a logger.
func Embedded(t testing.TB, dir string, opts ...embedded.Option) *embedded.Server {
	t.Helper()
	Require(t)
	quiet := []embedded.Option{embedded.Logger(slog.New(slog.DiscardHandler))}
	s, err := embedded.Start(dir, append(quiet, opts...)...)
	testutil.OK(t, err)
	t.Cleanup(func() { testutil.Is(t, s.Close(), nil) }) // often for the second time
	return s
}

// Start starts a server with the default settings.
func Start(t testing.TB) *Broker { return Configured(t, "") }

// Configured starts a server with more lines in its configuration file.
func Configured(t testing.TB, config string) *Broker {
	t.Helper()
	Require(t)
	b := &Broker{t: t, dir: t.TempDir()}
	file := b.write(config)
	if binary := os.Getenv("VERTIGO_NATS_SERVER"); binary != "" {
		b.runBinary(binary, file)
	} else {
		b.runInProcess(file)
	}
	return b
}

func (b *Broker) write(config string) (file string) {
	file = filepath.Join(b.dir, "server.conf")
	text := fmt.Sprintf("listen: \"127.0.0.1:-1\"\njetstream { store_dir: %q }\n%s\n", b.dir, config)
	testutil.OK(b.t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func (b *Broker) runInProcess(file string) {
	options, err := natsserver.ProcessConfigFile(file)
	testutil.OK(b.t, err)
	options.NoSigs = true
	server, err := natsserver.NewServer(options)
	testutil.OK(b.t, err)
	b.reload, b.stop = server.Reload, func() {
		server.Shutdown()
		server.WaitForShutdown()
	}
	b.t.Cleanup(b.stop)
	server.Start()
	if !server.ReadyForConnections(testutil.Patience) {
		b.t.Fatal("the NATS server did not become ready")
	}
	b.url = "nats://" + server.Addr().String()
}

// URL returns what to give cluster.Connect.
func (b *Broker) URL() string { return b.url }

// Reload replaces the lines given to Configured, and returns once the server has applied them.
func (b *Broker) Reload(config string) {
	b.t.Helper()
	b.write(config)
	testutil.OK(b.t, b.reload())
}

// Close stops the server, as embedded.Server's does. It never fails, and closing again does nothing.
func (b *Broker) Close() error {
	b.stop()
	return nil
}
