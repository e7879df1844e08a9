package browser

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
	"github.com/vertigo/vertigo/server/endpoint"
	"github.com/vertigo/vertigo/store"
)

func TestPagesOutlastSilenceAndRestarts(t *testing.T) {
	needBrowser(t)
	const pingTimeout = 3 * time.Second
	ticks, echo := eventbus.NewTopic[string]("ticks"), eventbus.NewAddress[string, string]("echo")
	counters := entity.NewKind[int]("counter")
	add := entity.NewMethod[int, int](counters, "add")
	r := testutil.New(t, vertigo.WithStore(store.Memory()))
	t.Cleanup(func() { testutil.OK(t, r.Close(context.Background())) })

	steady, _ := r.Instance()
	testutil.Must(echo.Handle(steady, func(_ context.Context, text string) (string, error) { return text, nil }))
	steady.Every(50*time.Millisecond, func() { _ = ticks.Publish(steady, "tick") }) // it fails only at the close
	bus := testutil.Must(bridge.New(steady, bridge.Inbound(echo), bridge.PingTimeout(pingTimeout)))
	mux := http.NewServeMux()
	mux.Handle("/eventbus/", http.StripPrefix("/eventbus", bus))
	mux.Handle("/lib/", http.StripPrefix("/lib", http.FileServer(http.Dir("node_modules"))))
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, bridgePage) })
	mux.Handle("POST /counters/{key}", endpoint.Method(steady, add))
	var watches atomic.Int32
	watch := endpoint.Watch(steady, counters)
	mux.HandleFunc("GET /counters/{key}", func(w http.ResponseWriter, req *http.Request) {
		if watches.Add(1) == 2 { // the first finds no host
			testutil.OK(t, counters.Host(steady, add.Handle(func(turn *entity.Turn[int], n int) (int, error) {
				*turn.State += n
				return *turn.State, nil
			})))
		}
		watch.ServeHTTP(w, req)
	})
	page := testutil.Must(server.ListenHTTP(steady, "127.0.0.1:0", mux))

	var streams atomic.Int32
	addrs := make(chan string, 2)
	r.Deploy(func(ctx *vertigo.Context) error {
		s, err := server.ListenHTTP(ctx, "127.0.0.1:0", http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if streams.Add(1) == 1 {
				testutil.OK(t, ctx.Post(func() { panic("boom") }))
				testutil.Is(t, vertigo.Sleep(ctx, time.Hour), context.Canceled)
			}
			w.Header().Set("Access-Control-Allow-Origin", "*")
			testutil.OK(t, server.Events(w, req, ticks))
		}))
		if err == nil {
			addrs <- s.Addr().String()
		}
		return err
	}, deploy.Supervise(actor.Restart(1, time.Minute)))

	runScript(t, "streams.mjs", "http://"+page.Addr().String(), "http://"+<-addrs, fmt.Sprint(pingTimeout.Milliseconds()))
	testutil.Equal(t, streams.Load(), 2)
}
