package cluster_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// handles is what failover takes from a node.
type handles interface {
	Conn() *nats.Conn
	Bucket(context.Context, string, time.Duration) (jetstream.KeyValue, jetstream.Stream, error)
}

// pacedDialer makes links that can be slowed, or made to swallow what is written.
type pacedDialer struct {
	perByte atomic.Int64 // nanoseconds, in each direction
	mute    atomic.Bool
}

type pacedConn struct {
	net.Conn
	*pacedDialer
}

func (d *pacedDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return pacedConn{conn, d}, err
}

func (c pacedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Duration(int64(n) * c.perByte.Load()))
	return n, err
}

func (c pacedConn) Write(p []byte) (int, error) {
	time.Sleep(time.Duration(int64(len(p)) * c.perByte.Load()))
	if c.mute.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestASlowLinkIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	for _, slow := range []string{"sender", "receiver"} {
		t.Run(slow, func(t *testing.T) {
			t.Parallel()
			url, paced := startBroker(t).URL(), new(pacedDialer)
			opts := map[string][]cluster.Option{slow: {cluster.NATS(nats.SetCustomDialer(paced))}}
			a, b := join(t, url, opts["sender"]...), join(t, url, opts["receiver"]...)
			texts, got := eventbus.NewTopic[string]("texts"), make(chan int, 1)
			testutil.Must(texts.Consume(b.Ctx, func(e eventbus.Event[string]) { got <- len(e.Body()) }))
			const size = 1_000_000
			paced.perByte.Store(5500) // so that the one message takes 5.5 s
			testutil.OK(t, texts.Send(a.Ctx, strings.Repeat("x", size)))
			testutil.Equal(t, testutil.Receive(t, got), size)
			testutil.Equal(t, strings.Contains(a.Log()+b.Log(), connectionLost), false)
		})
	}
}

func TestASilentLinkIsGivenUp(t *testing.T) {
	t.Parallel()
	paced := new(pacedDialer)
	n := join(t, startBroker(t).URL(), cluster.NATS(nats.SetCustomDialer(paced)))
	paced.mute.Store(true)
	n.AwaitLog("stalled for 4s")
	paced.mute.Store(false)
	n.AwaitLog(connectionBack)
}

// certify returns a server's configuration for a certificate that names localhost alone, and the roots that trust it.
func certify(t *testing.T, more string) (config string, roots *x509.CertPool) {
	key := testutil.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	certificate := testutil.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testutil.Must(x509.MarshalPKCS8PrivateKey(key))})...)
	file := filepath.Join(t.TempDir(), "server.pem")
	testutil.OK(t, os.WriteFile(file, both, 0o600))
	roots = x509.NewCertPool()
	roots.AppendCertsFromPEM(both)
	return fmt.Sprintf("tls { cert_file: %q, key_file: %[1]q, timeout: 30\n%s }\n", file, more), roots
}

func byName(url string) string { return strings.Replace(url, "127.0.0.1", "localhost", 1) }

func TestANodeReconnectsAfterAnErrorThatTheClientDoesNotKnow(t *testing.T) {
	t.Parallel()
	secure, roots := certify(t, "")
	for config, opts := range map[string][]cluster.Option{"": nil, secure: {cluster.TLS(&tls.Config{RootCAs: roots})}} {
		broker := testbroker.Configured(t, config)
		a, b := join(t, byName(broker.URL()), opts...), join(t, byName(broker.URL()), opts...)
		held := a.link.Link().(handles)
		conn := held.Conn()
		kv, _, err := held.Bucket(t.Context(), "failover", 0)
		testutil.OK(t, err)

		broker.Reload(config + "max_payload: 4096")
		testutil.OK(t, conn.Publish("large", make([]byte, 8192)))
		a.AwaitLog("Maximum Payload Violation")
		a.AwaitLog(connectionBack)
		testutil.Equal(t, conn.MaxPayload(), 4096)
		testutil.OK(t, testutil.Err(kv.Put(t.Context(), "key", []byte("\r\n-ERR 'only data'\r\n"))))
		testutil.Has(t, string(testutil.Must(kv.Get(t.Context(), "key")).Value()), "only data")
		got := collect(a)
		testutil.OK(t, numbers.Send(b.Ctx, 1))
		testutil.Equal(t, testutil.Receive(t, got), 1)
		testutil.Equal(t, conn.Stats().Reconnects, 1)
	}
}

func TestTheServersCertificateIsVerified(t *testing.T) {
	config, roots := certify(t, "")
	url, trusting := testbroker.Configured(t, config).URL(), cluster.TLS(&tls.Config{RootCAs: roots})
	testutil.Says(t, testutil.Err(cluster.Connect(byName(url))), "certificate")
	err := testutil.Err(cluster.Connect(url, trusting))
	testutil.Says(t, err, "certificate", "127.0.0.1")
	testutil.Is(t, err, nats.ErrTLS)
	testutil.Is(t, testutil.Err(cluster.Connect(startBroker(t).URL(), trusting)), nats.ErrSecureConnWanted)
	join(t, url, cluster.TLS(&tls.Config{RootCAs: roots, ServerName: "localhost"}))
	join(t, byName(url), cluster.NATS(nats.ClientTLSConfig(nil, func() (*x509.CertPool, error) { return roots, nil })))
}

func TestTLSMayComeFirst(t *testing.T) {
	t.Setenv("VERTIGO_NATS_SERVER", "") // older servers lack it
	config, roots := certify(t, "handshake_first: true")
	n := join(t, byName(testbroker.Configured(t, config).URL()), cluster.TLS(&tls.Config{RootCAs: roots}), cluster.NATS(nats.TLSHandshakeFirst()))
	testutil.Equal(t, n.link.Stats().Connected, true)
}
