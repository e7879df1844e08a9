package inspect_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/proxy"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/postgres"
)

// These run on real servers and in real time. How soon an outage is noticed is tested in virtual time.

// behindProxy returns a proxy to a server, and the URL that leads through it.
func behindProxy(t *testing.T, direct string) (*proxy.Proxy, string) {
	host := testutil.Must(url.Parse(direct)).Host
	p := testutil.Must(proxy.Start(host))
	t.Cleanup(p.Close)
	return p, strings.Replace(direct, host, p.Addr(), 1)
}

func startNode(t *testing.T, opts ...vertigo.Option) *testutil.Runtime {
	r := testutil.New(t, opts...)
	t.Cleanup(func() { testutil.OK(t, r.Close(context.Background())) })
	return r
}

// awaitReasons waits until Ready names all of them, or with none until it is nil.
func awaitReasons(t *testing.T, r *testutil.Runtime, reasons ...string) {
	t.Helper()
	for end := time.Now().Add(testutil.Patience); ; time.Sleep(20 * time.Millisecond) {
		err := inspect.Ready(r.Ctx)
		matches := (err == nil) == (len(reasons) == 0)
		for _, reason := range reasons {
			matches = matches && strings.Contains(fmt.Sprint(err), reason)
		}
		if matches {
			return
		}
		if time.Now().After(end) {
			t.Fatalf("Ready gives %v, want %q", err, reasons)
		}
	}
}

func TestOnlyTheNodeThatIsCutOffFromNATSIsNotReady(t *testing.T) {
	t.Parallel()
	broker := testbroker.Embedded(t, t.TempDir())
	link, through := behindProxy(t, broker.URL())
	far := startNode(t, vertigo.WithCluster(testutil.Must(cluster.Connect(through))))
	near := startNode(t, vertigo.WithCluster(testutil.Must(cluster.Connect(broker.URL()))))
	for _, r := range []*testutil.Runtime{far, near} {
		r.Deploy(hostParcels())
		awaitReasons(t, r)
	}
	link.Cut()
	awaitReasons(t, far, "NATS", "no commit")
	near.AwaitLog("taken for dead")
	awaitReasons(t, near)
	link.Mend()
	awaitReasons(t, far)
}

func TestANodeThatIsCutOffFromPostgreSQLIsNotReady(t *testing.T) {
	t.Parallel()
	server := testpostgres.New(t)
	link, through := behindProxy(t, server.Database(t))
	r := startNode(t, vertigo.WithStore(testutil.Must(postgres.Open(t.Context(), through))))
	awaitReasons(t, r)
	link.Cut()
	awaitReasons(t, r, "no commit", "lease")
	link.Mend()
	awaitReasons(t, r)
}
