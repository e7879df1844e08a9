package browser

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testpostgres"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/postgres"
)

var (
	debts      = entity.NewKind[int]("debt")
	settleDebt = entity.NewMethod[int, int](debts, "settle")
)

// site serves the pages of several runtimes, and the actions of operator.mjs.
type site struct {
	t   *testing.T
	mux *http.ServeMux
}

// node starts a runtime, and serves its page at /name/.
func (s site) node(name string, opts ...vertigo.Option) *vertigo.Context {
	rt := testutil.Must(vertigo.New(append(opts, vertigo.WithLogger(slog.New(slog.DiscardHandler)))...))
	s.t.Cleanup(func() { _ = rt.Close(expired()) }) // with no time for paused consumers
	s.mux.Handle("GET /"+name+"/", testutil.Must(inspect.Handler(rt.Context())))
	return rt.Context()
}

func (s site) action(name string, do func()) {
	s.mux.HandleFunc("POST /"+name, func(http.ResponseWriter, *http.Request) { do() })
}

func (s site) run(jobs string) {
	server := httptest.NewServer(s.mux)
	defer server.Close()
	runScript(s.t, "operator.mjs", server.URL, jobs, testutil.Must(os.Hostname()))
}

func TestAnOperatorCanTrustTheLivePage(t *testing.T) {
	needBrowser(t)
	s := site{t, http.NewServeMux()}
	s.serveTrouble()
	s.serveJetStreamNodes()
	s.serveTraffic()
	s.run("all")
}

func TestTheLivePageShowsWhatIsStuckOnAnotherNodeOfPostgreSQL(t *testing.T) {
	needBrowser(t)
	s := site{t, http.NewServeMux()}
	url := testpostgres.New(t).Database(t)
	parkDebts(t, s.node("owner", vertigo.WithStore(testutil.Must(postgres.Open(t.Context(), url)))))
	s.node("other", vertigo.WithStore(testutil.Must(postgres.Open(t.Context(), url))))
	s.run("postgres")
}

// parkDebts parks 13 sends. One has a key that is not text.
func parkDebts(t *testing.T, ctx *vertigo.Context) {
	testutil.Must(deploy.Func(ctx, func(ctx *vertigo.Context) error {
		return debts.Host(ctx, settleDebt.Handle(func(_ *entity.Turn[int], amount int) (int, error) {
			return 0, &eventbus.Failure{Code: 402, Message: fmt.Sprintf("the bank says no\nreference R%dX", amount)}
		}))
	}))
	for i := range 12 {
		testutil.OK(t, settleDebt.Send(ctx, fmt.Sprint("debtor-", i), i, eventbus.Timeout(testutil.Patience)))
	}
	testutil.OK(t, settleDebt.Send(ctx, "odd/ +\xff", 99, eventbus.Timeout(testutil.Patience)))
}

// serveTraffic has 18 addresses at 120, 450 and 900 a second. The busiest have the last names, until "swap".
func (s site) serveTraffic() {
	ctx := s.node("traffic")
	lane := func(i int) eventbus.Topic[int] { return eventbus.NewTopic[int](fmt.Sprint("lane.", i)) }
	testutil.Must(deploy.Func(ctx, func(ctx *vertigo.Context) error {
		i, _ := ctx.Instance()
		return testutil.Err(lane(i).Consume(ctx, func(eventbus.Event[int]) {}))
	}, deploy.Instances(18)))
	var isSwapped atomic.Bool
	s.action("swap", func() { isSwapped.Store(true) })
	ctx.Every(100*time.Millisecond, func() {
		each := [3]int{12, 45, 90}
		if isSwapped.Load() {
			each = [3]int{90, 45, 0}
		}
		for i := range 18 {
			for range each[i/6] {
				_ = lane(i).Send(ctx, 0) // it is only traffic
			}
		}
	})
}

// heldLists is a store that does not list stuck deliveries while its gate is locked.
type heldLists struct {
	storage.Backend
	gate sync.RWMutex
}

func (h *heldLists) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	if r.Table == storage.Stuck {
		h.gate.RLock()
		defer h.gate.RUnlock()
	}
	return h.Backend.Scan(ctx, r, maxBytes)
}

func (s site) serveTrouble() {
	lists := &heldLists{Backend: storage.NewMemory()}
	ctx := s.node("trouble", vertigo.WithStore(storage.AsStore(lists)), vertigo.WithEventLoops(2))
	parkDebts(s.t, ctx)
	mended := make(chan struct{})
	mend := sync.OnceFunc(func() { close(mended) })
	s.t.Cleanup(mend)
	s.action("mend", mend)
	s.action("slow", func() {
		lists.gate.Lock()
		go func() {
			<-mended
			lists.gate.Unlock()
		}()
	})

	testutil.Must(deploy.Func(ctx, func(ctx *vertigo.Context) error {
		return testutil.Err(eventbus.NewTopic[int]("ledger").Consume(ctx, func(eventbus.Event[int]) { panic("the ledger is torn\nat folio twelve") }))
	}, deploy.Instances(5), deploy.Supervise(actor.Stop())))
	testutil.OK(s.t, eventbus.NewTopic[int]("ledger").Publish(ctx, 0))

	held := eventbus.NewTopic[int]("held")
	testutil.Must(held.Consume(ctx, func(eventbus.Event[int]) {})).Pause()
	for range 50_000 {
		testutil.OK(s.t, held.Send(ctx, 0))
	}
	s.action("lose", func() {
		for i := range 40 {
			lost := eventbus.NewTopic[int](fmt.Sprint("lost.", i))
			consumer := testutil.Must(lost.Consume(ctx, func(eventbus.Event[int]) {}))
			consumer.Pause()
			testutil.Is(s.t, lost.Send(ctx, 0), nil)
			testutil.Is(s.t, consumer.Close(), nil)
		}
	})

	blocking := s.node("blocking")
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	s.t.Cleanup(release)
	s.action("release", release)
	testutil.OK(s.t, blocking.Post(func() { writeReport(released) }))
}

// serveJetStreamNodes has two nodes on three servers. The other node knows nothing of entities.
func (s site) serveJetStreamNodes() {
	var free []net.Listener
	var routes, urls []string
	for i := range 3 {
		free = append(free, testutil.Must(net.Listen("tcp", "127.0.0.1:0")))
		routes = append(routes, free[i].Addr().String())
	}
	for i, own := range routes {
		testutil.OK(s.t, free[i].Close())
		urls = append(urls, testbroker.Embedded(s.t, s.t.TempDir(), embedded.Cluster(own, routes...)).URL())
	}
	join := func(url string) vertigo.Option {
		return vertigo.WithCluster(testutil.Must(cluster.Connect(url, cluster.Replicas(3), cluster.JoinTimeout(testutil.Patience))))
	}
	owner, other := s.node("owner", join(urls[0])), s.node("other", join(urls[1]))
	parkDebts(s.t, owner)
	far := eventbus.NewTopic[int]("far")
	testutil.Must(far.Consume(owner, func(eventbus.Event[int]) {}))
	other.Every(50*time.Millisecond, func() {
		for range 10 {
			_ = far.Send(other, 0) // it is only traffic
		}
	})
}
