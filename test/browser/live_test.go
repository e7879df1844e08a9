package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/scheduler"
)

const (
	shopCarts   = 2000
	shopTenants = 500
	fullCart    = 1700
)

var (
	shopOrders  = eventbus.NewTopic[int]("orders")
	shopArchive = eventbus.NewTopic[int]("archive")
	shopWallets = entity.NewKind[int]("wallet")
	shopPay     = entity.NewMethod[int, int](shopWallets, "pay")
)

func cartTopic(i int) eventbus.Topic[int] { return eventbus.NewTopic[int](fmt.Sprint("cart.", i)) }

func startCart(ctx *vertigo.Context) error {
	i, _ := ctx.Instance()
	consumer, err := cartTopic(i).Consume(ctx, func(e eventbus.Event[int]) {
		if e.Body() < 0 {
			panic("the cart is damaged")
		}
	}, eventbus.Capacity(20))
	if i == fullCart {
		consumer.Pause()
	}
	return err
}

// startFront keeps every cart busy. Its sends may be refused, which is for the page to show.
func startFront(ctx *vertigo.Context) error {
	next := 0
	ctx.Every(50*time.Millisecond, func() {
		for range 50 {
			next++
			_ = cartTopic(next%shopCarts).Send(ctx, 1)
		}
		_ = errors.Join(cartTopic(fullCart).Send(ctx, 1), shopOrders.Send(ctx, 0), shopArchive.Send(ctx, 0))
	})
	return nil
}

func startOrders(ctx *vertigo.Context) error {
	return testutil.Err(shopOrders.Consume(ctx, func(e eventbus.Event[int]) {
		if e.Body() != 0 {
			panic(fmt.Sprintf("order %d has no price", e.Body()))
		}
		_, _ = shopPay.Request(ctx, fmt.Sprint("customer-", time.Now().Nanosecond()%40), 1) // it is only traffic
	}))
}

func startWallets(ctx *vertigo.Context) error {
	return shopWallets.Host(ctx, shopPay.Handle(func(t *entity.Turn[int], amount int) (int, error) {
		if amount < 0 {
			return 0, &eventbus.Failure{Code: 402, Message: "the wallet is empty"}
		}
		*t.State += amount
		return *t.State, nil
	}))
}

func startArchive(ctx *vertigo.Context) error {
	consumer, err := shopArchive.Consume(ctx, func(eventbus.Event[int]) {}, eventbus.Capacity(10))
	if err == nil {
		consumer.Pause()
	}
	return err
}

type idleTenant struct{}

func (idleTenant) Start(*vertigo.Context) error { return nil }

//go:noinline
func readLedger(d time.Duration) { time.Sleep(d) }

//go:noinline
func writeReport(until <-chan struct{}) { <-until }

func shopNode(t *testing.T, url string) *vertigo.Runtime {
	rt := testutil.Must(vertigo.New(vertigo.WithCluster(testutil.Must(cluster.Connect(url))), vertigo.WithLogger(slog.New(slog.DiscardHandler)),
		vertigo.WithEventLoops(4), vertigo.WithPlacement(scheduler.Balanced)))
	t.Cleanup(func() { _ = rt.Close(t.Context()) }) // with no time for paused consumers
	testutil.Must(deploy.Func(rt.Context(), startWallets))
	return rt
}

// TestTheLivePage serves the page of a shop that has every kind of trouble, and lets the script cause more.
func TestTheLivePage(t *testing.T) {
	needBrowser(t)
	broker := testbroker.Start(t)
	testutil.Must(deploy.Func(shopNode(t, broker.URL()).Context(), startArchive))
	rt := shopNode(t, broker.URL())
	ctx := rt.Context()
	page := testutil.Must(inspect.Handler(ctx))

	testutil.Must(deploy.Func(ctx, startCart, deploy.Instances(shopCarts), deploy.Supervise(actor.Restart(1, time.Hour))))
	testutil.Must(deploy.Func(ctx, startOrders))
	testutil.Must(deploy.Func(ctx, startFront))
	names := []string{`<img src=x onerror="alert(1)">`, "example.com/acme/warehouse/fulfilment.startPicking", "example.com/acme/warehouse/fulfilment.startPacking"}
	for i := range shopTenants {
		names = append(names, fmt.Sprint("tenant-", i))
	}
	for _, name := range names {
		testutil.OK(t, deploy.From(ctx).Register(name, func() actor.Verticle { return idleTenant{} }))
		testutil.Must(deploy.Named(ctx, name))
	}
	testutil.OK(t, errors.Join(cartTopic(1500).Send(ctx, -1), cartTopic(1900).Send(ctx, -1), cartTopic(1900).Send(ctx, -1)))
	for i := range 40 {
		testutil.OK(t, errors.Join(shopOrders.Send(ctx, 1000+i), shopPay.Send(ctx, fmt.Sprint("debtor-", i), -1)))
	}
	var reports *vertigo.Context
	testutil.Must(deploy.Func(ctx, func(c *vertigo.Context) error { reports = c; return nil }))
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	var lengths testutil.List[time.Duration]
	for _, block := range []func(){
		func() { readLedger(4500 * time.Millisecond); writeReport(released) },
		func() { readLedger(3 * time.Second) },
	} {
		testutil.OK(t, reports.Post(func() {
			began := time.Now()
			block()
			lengths.Add(time.Since(began))
		}))
	}

	var frozen sync.RWMutex
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/vertigo/", func(w http.ResponseWriter, r *http.Request) {
		frozen.RLock()
		frozen.RUnlock() //nolint:staticcheck // it only waits
		page.ServeHTTP(w, r)
	})
	freezer := make(chan struct{})
	thaw := sync.OnceFunc(func() { close(freezer) })
	for name, action := range map[string]func(){
		"release": release,
		"panic":   func() { testutil.Is(t, shopOrders.Send(ctx, 2000), nil) },
		"freeze":  func() { frozen.Lock(); go func() { <-freezer; frozen.Unlock() }() },
		"thaw":    thaw,
		"close":   func() { _ = rt.Close(expired()) },
	} {
		mux.HandleFunc("POST /"+name, func(http.ResponseWriter, *http.Request) { action() })
	}
	mux.HandleFunc("POST /lengths", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(lengths.All()) })
	server := httptest.NewServer(mux)
	defer server.Close()
	defer thaw()
	runScript(t, "live.mjs", server.URL)
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}
