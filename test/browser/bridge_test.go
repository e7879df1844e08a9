package browser

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
)

const bridgePage = `<!doctype html><link rel="icon" href="data:,">
<script src="/lib/sockjs-client/dist/sockjs.js"></script>
<script src="/lib/@vertx/eventbus-bridge-client.js/vertx-eventbus.js"></script>`

type sum struct{ A, B int }

func TestVertxClientOnTheBridge(t *testing.T) {
	needBrowser(t)
	add, haggle := eventbus.NewAddress[sum, int]("add"), eventbus.NewAddress[int, int]("haggle")
	chat := eventbus.NewTopic[string]("chat")
	r := testutil.New(t)
	t.Cleanup(func() { testutil.OK(t, r.Close(context.Background())) })

	// One bridge serves the script under node, and one under Chromium. The script stops each.
	var urls []string
	for range 2 {
		ctx, d := r.Instance()
		own := eventbus.NewAddress[struct{}, string](fmt.Sprint("stop", len(urls)))
		bus := testutil.Must(bridge.New(ctx, bridge.Inbound(add), bridge.Inbound(haggle), bridge.Inbound(own),
			bridge.InboundTopic(chat), bridge.Outbound(chat), bridge.InboundPrefix[int, int]("nobody.")))
		mux := http.NewServeMux()
		mux.Handle("/eventbus/", http.StripPrefix("/eventbus", bus))
		mux.Handle("/lib/", http.StripPrefix("/lib", http.FileServer(http.Dir("node_modules"))))
		mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, bridgePage) })
		urls = append(urls, "http://"+testutil.Must(server.ListenHTTP(ctx, "127.0.0.1:0", mux)).Addr().String())
		stopsWhileAsked(t, r, own, ctx, d)
	}

	testutil.Must(add.Consume(r.Ctx, func(m eventbus.Message[sum, int]) {
		if m.Body().A < 0 {
			m.Fail(&eventbus.Failure{Code: 400, Message: "no debts"})
		} else {
			m.Reply(m.Body().A+m.Body().B, eventbus.Header("for", m.Header("user")))
		}
	}))
	testutil.Must(haggle.Consume(r.Ctx, func(m eventbus.Message[int, int]) {
		offer, err := m.Converse(2 * m.Body())
		testutil.OK(t, err)
		if err == nil {
			offer.Reply(offer.Body() + 1)
		}
	}))
	runScript(t, "bridge.mjs", urls...)
}

// stopsWhileAsked answers only once the bridge's deployment has begun to stop.
func stopsWhileAsked(t *testing.T, r *testutil.Runtime, address eventbus.Address[struct{}, string], ctx *vertigo.Context, d *deploy.Deployment) {
	testutil.Must(address.Consume(r.Ctx, func(m eventbus.Message[struct{}, string]) {
		ctx.Go(func(work context.Context) error {
			go func() { _ = d.Undeploy(context.Background()) }() // the runtime's Close waits for it
			<-work.Done()
			m.Reply("stopping")
			return nil
		})
	}))
}
