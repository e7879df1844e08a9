package embedded_test

import (
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) {
	short.SkipExamples("Example", "ExampleCluster")
	goleak.VerifyTestMain(m)
}

var quiet = embedded.Logger(slog.New(slog.DiscardHandler))

func start(t *testing.T, dir string, opts ...embedded.Option) *embedded.Server {
	return testbroker.Embedded(t, dir, append(opts, quiet)...)
}

func connect(t *testing.T, s *embedded.Server, opts ...nats.Option) *nats.Conn {
	client := testutil.Must(nats.Connect(s.URL(), append(opts, nats.NoReconnect())...))
	t.Cleanup(client.Close)
	return client
}

func listen(t *testing.T) net.Listener {
	l := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func TestTheDataAndTheNameGoWithTheDirectory(t *testing.T) {
	dir, moved := filepath.Join(t.TempDir(), "not", "there"), filepath.Join(t.TempDir(), "moved")
	s := start(t, dir)
	testutil.Has(t, s.URL(), "nats://127.0.0.1:")
	client := connect(t, s)
	name := client.ConnectedServerName()
	kv := testutil.Must(testutil.Must(jetstream.New(client)).CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "b"}))
	testutil.Must(kv.PutString(t.Context(), "k", "kept"))
	testutil.OK(t, s.Close())

	testutil.OK(t, os.Rename(dir, moved))
	client = connect(t, start(t, moved))
	testutil.Equal(t, client.ConnectedServerName(), name)
	kv = testutil.Must(testutil.Must(jetstream.New(client)).KeyValue(t.Context(), "b"))
	testutil.Equal(t, string(testutil.Must(kv.Get(t.Context(), "k")).Value()), "kept")
}

func TestServersClusterWithCredentialsAndTLS(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	roots := certified.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	free := []net.Listener{listen(t), listen(t)}
	addrs := []string{free[0].Addr().String(), free[1].Addr().String()}
	var clients []*nats.Conn
	for i, addr := range addrs {
		testutil.OK(t, free[i].Close())
		s := start(t, t.TempDir(), embedded.Cluster(addr, addrs...), embedded.UserPassword("app", "s/e@cret"),
			embedded.TLS(&tls.Config{Certificates: certified.TLS.Certificates, RootCAs: roots}))
		testutil.Equal(t, strings.Contains(s.URL(), "cret"), false)
		secure := nats.Secure(&tls.Config{RootCAs: roots})
		testutil.Is(t, testutil.Err(nats.Connect(s.URL(), secure)), nats.ErrAuthorization)
		clients = append(clients, connect(t, s, secure, nats.UserInfo("app", "s/e@cret")))
	}
	heard := testutil.Must(clients[0].SubscribeSync("across"))
	testutil.OK(t, clients[0].Flush())

	// Connect waits until JetStream can keep a bucket on both servers, for which they must have clustered.
	node, err := cluster.Connect(clients[1].ConnectedUrl(), cluster.TLS(&tls.Config{RootCAs: roots}),
		cluster.UserPassword("app", "s/e@cret"), cluster.Replicas(2), cluster.JoinTimeout(testutil.Patience))
	testutil.OK(t, err)
	testutil.OK(t, node.Close())
	testutil.OK(t, clients[1].Publish("across", nil))
	testutil.OK(t, testutil.Err(heard.NextMsg(testutil.Patience)))
}

func TestAFailedStartLeavesTheDirectoryFree(t *testing.T) {
	testbroker.Require(t)
	dir, taken := t.TempDir(), listen(t).Addr().String()
	testutil.Says(t, testutil.Err(embedded.Start(dir, quiet, embedded.Listen(taken))), "in use")
	testutil.Says(t, testutil.Err(embedded.Start(dir, quiet, embedded.Cluster(taken, taken, taken))), "in use")
	start(t, dir)
}

func TestBadSettingsAreRefused(t *testing.T) {
	dir, own := t.TempDir(), listen(t).Addr().String()
	_, port, _ := net.SplitHostPort(own) // taken, so that nothing listens even if a check is missing
	for _, c := range []struct {
		want string
		opt  embedded.Option
	}{
		{"option is nil", nil},
		{"logger is nil", embedded.Logger(nil)},
		{"missing port", embedded.Listen("127.0.0.1")},
		{"0 to 65535", embedded.Listen("127.0.0.1:65536")},
		{"needs credentials", embedded.Listen(":" + port)},
		{"needs credentials", embedded.Cluster(":"+port, own, own)},
		{"password is empty", embedded.UserPassword("app", "")},
		{"configuration is nil", embedded.TLS(nil)},
		{"no certificate", embedded.TLS(&tls.Config{})},
		{"fixed port", embedded.Cluster("127.0.0.1:0", own, own)},
		{"at least two", embedded.Cluster(own, own)},
		{"missing port", embedded.Cluster(own, own, "127.0.0.1")},
	} {
		testutil.Says(t, testutil.Err(embedded.Start(dir, quiet, c.opt)), c.want)
	}
	file := filepath.Join(dir, "file")
	testutil.OK(t, os.WriteFile(file, nil, 0o600))
	testutil.Says(t, testutil.Err(embedded.Start(file)), file)
	testutil.Says(t, testutil.Err(embedded.Start("")), "name is empty")
}
