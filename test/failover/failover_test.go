package failover

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var lease = flag.Duration("lease", 4*time.Second, "the nodes' lease; with 15s, and -v, this measures the default failover")

func TestKillsCutsAndRestarts(t *testing.T) {
	s := newSite(t)
	link := s.startProxy(1)
	observer := s.startObserver()
	hold := func(node string) *future.Future[string] {
		defer s.await("holding", node)
		return whoIs(node).RequestAsync(observer.Ctx, true, eventbus.Timeout(time.Hour))
	}
	a := s.startNode("a", s.brokers[0].URL())
	s.startNode("b", "nats://"+link.Addr())
	observer.expectAnswer("b", "b") // on another server, with no waiting
	s.await("serving", "a")
	observer.expectAnswer("singleton", "a")

	held, killed := hold("a"), time.Now()
	testutil.OK(t, a.Signal(os.Kill))
	testutil.Is(t, testutil.Err(held.Await(observer.Ctx)), cluster.ErrUnreachable)
	t.Logf("a request to the killed node failed after %v", time.Since(killed))
	s.await("serving", "b")
	observer.expectAnswer("singleton", "b")
	t.Logf("with a lease of %v, failover took %v", *lease, time.Since(killed))

	s.startNode("c", s.brokers[2].URL())
	held = hold("b")
	link.Swallow()
	s.await("serving", "c")
	testutil.Is(t, testutil.Err(held.Await(observer.Ctx)), cluster.ErrUnreachable) // so b is out of the rotation
	observer.expectAnswer("singleton", "c")
	link.Mend()
	observer.expectRecovery("b", "b")

	testutil.OK(t, s.brokers[2].Close())
	s.brokers[2] = s.restart[2]()
	observer.expectRecovery("b", "b")
	observer.expectRecovery("c", "c")
	observer.expectRecovery("singleton", "b", "c")

	// It never ran in two places, and each holder's token was higher than the last.
	running, token := "", uint64(0)
	for _, e := range s.events.All() {
		switch e.what {
		case "started":
			if running != "" && running != "a" || e.token <= token {
				t.Errorf("%v came while %q ran with token %d", e, running, token)
			}
			running, token = e.node, e.token
		case "stopped":
			running = ""
		}
	}
}
