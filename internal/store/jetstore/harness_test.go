package jetstore_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/store/jetstore"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == serveCommand {
		serve(os.Args[2], os.Args[3], os.Args[4:])
		return
	}
	testutil.SeedProperties()
	goleak.VerifyTestMain(m)
}

var (
	ctx  = context.Background()
	home = storage.Partition{Table: storage.Entities, Name: "kind", Shard: 7}
)

func key(id string) storage.Key          { return storage.Key{Partition: home, ID: id} }
func put(id, value string) storage.Write { return storage.Put(key(id), []byte(value)) }

func commit(b storage.Backend, writes ...storage.Write) (uint64, error) { return b.Commit(ctx, writes) }

func get(b storage.Backend, k storage.Key) storage.Record {
	return testutil.Must(b.Get(ctx, []storage.Key{k}))[0]
}

// server is an embedded NATS server that can be started again.
type server struct {
	*embedded.Server
	dir     string
	options []embedded.Option
}

func (s *server) start() { s.Server = testutil.Must(embedded.Start(s.dir, s.options...)) }

const serveCommand = "serve"

// serve runs a server until its parent kills it or closes its input. Any routes are its own address and then those of all.
func serve(dir, listen string, routes []string) {
	options := []embedded.Option{embedded.Listen(listen), embedded.Logger(slog.New(slog.DiscardHandler))}
	if len(routes) > 0 {
		options = append(options, embedded.Cluster(routes[0], routes[1:]...))
	}
	s := testutil.Must(embedded.Start(dir, options...))
	fmt.Println(s.URL())
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = s.Close() // the process ends either way
}

func freeAddresses(t testing.TB, n int) []string {
	addresses := make([]string, n)
	for i := range addresses {
		l := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
		defer func() { testutil.OK(t, l.Close()) }()
		addresses[i] = l.Addr().String()
	}
	return addresses
}

func startServers(t testing.TB, n int) []*server {
	dirs := make([]string, n)
	for i := range dirs {
		dirs[i] = t.TempDir()
	}
	return startServersIn(t, dirs...)
}

func startServersIn(t testing.TB, dirs ...string) []*server {
	testbroker.Require(t)
	n := len(dirs)
	addresses := freeAddresses(t, 2*n)
	servers := make([]*server, n)
	for i := range servers {
		s := &server{dir: dirs[i], options: []embedded.Option{embedded.Listen(addresses[n+i]), embedded.Logger(slog.New(slog.DiscardHandler))}}
		if n > 1 {
			s.options = append(s.options, embedded.Cluster(addresses[i], addresses[:n]...))
		}
		s.start()
		t.Cleanup(func() { testutil.OK(t, s.Close()) })
		servers[i] = s
	}
	return servers
}

func connect(t testing.TB, url string) *nats.Conn {
	conn := testutil.Must(nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectBufSize(-1), nats.ReconnectWait(50*time.Millisecond)))
	t.Cleanup(conn.Close)
	return conn
}

// eventually polls, since JetStream does not say when it has a leader or has removed a message.
func eventually(t testing.TB, try func(context.Context) error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		limit, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := try(limit)
		cancel()
		if err == nil {
			return
		} else if time.Since(began) > testutil.Patience || errors.Is(err, jetstore.ErrUnfit) {
			t.Fatal(err)
		}
	}
}

// store is a stream in a namespace of its own.
type store struct {
	jetstream.Stream
	t         testing.TB
	js        jetstream.JetStream
	namespace string
}

func newStore(t testing.TB, conn *nats.Conn, replicas int) *store {
	return namedStore(t, conn, rand.Text()[:6], replicas)
}

func namedStore(t testing.TB, conn *nats.Conn, namespace string, replicas int) *store {
	s := &store{t: t, js: testutil.Must(jetstream.New(conn)), namespace: namespace}
	s.create(jetstore.StreamConfig(s.namespace, replicas))
	return s
}

func (s *store) create(config jetstream.StreamConfig) {
	eventually(s.t, func(ctx context.Context) (err error) {
		s.Stream, err = s.js.CreateStream(ctx, config)
		return err
	})
}

func (s *store) openOn(conn *nats.Conn) (b storage.Backend) {
	eventually(s.t, func(ctx context.Context) (err error) {
		b, err = jetstore.Open(ctx, conn, s.namespace)
		return err
	})
	s.t.Cleanup(func() { testutil.OK(s.t, b.Close()) })
	return b
}

func (s *store) open() storage.Backend { return s.openOn(s.js.Conn()) }

func loneStore(t testing.TB) *store { return newStore(t, connect(t, startServers(t, 1)[0].URL()), 1) }

// awaitMessages waits until the stream has no more than n, besides the barrier that a slow commit leaves.
func (s *store) awaitMessages(n uint64) {
	s.t.Helper()
	eventually(s.t, func(ctx context.Context) error {
		info, err := s.Info(ctx, jetstream.WithSubjectFilter(s.subject("barrier")))
		if err == nil && info.State.Msgs > n+uint64(len(info.State.Subjects)) {
			err = fmt.Errorf("the stream has %d messages, and should have %d", info.State.Msgs, n)
		}
		return err
	})
}

// subject returns the one that ends so, after the store's prefix.
func (s *store) subject(rest string) string { return "vertigo." + s.namespace + ".store." + rest }

// putAll stores the keys, with empty values.
func putAll(b storage.Backend, keys []storage.Key) {
	for some := range slices.Chunk(keys, 1000) {
		writes := make([]storage.Write, len(some))
		for i, k := range some {
			writes[i] = storage.Put(k, nil)
		}
		testutil.Must(commit(b, writes...))
	}
}

func isCertain(err error) bool {
	return errors.Is(err, storage.ErrConflict) || errors.Is(err, storage.ErrRefused)
}
