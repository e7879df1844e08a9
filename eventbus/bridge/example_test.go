package bridge_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/coder/websocket"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/server"
)

var (
	greet     = eventbus.NewAddress[string, string]("greet")
	headlines = eventbus.NewTopic[string]("headlines")
)

func serveBridge(ctx *vertigo.Context) (*server.Server, error) {
	bus, err := bridge.New(ctx,
		bridge.Inbound(greet),      // browsers may send and request
		bridge.Outbound(headlines)) // browsers may register
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/eventbus/", http.StripPrefix("/eventbus", bus))
	return server.ListenHTTP(ctx, "127.0.0.1:0", mux)
}

func Example() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	var site *server.Server
	if _, err := deploy.Func(rt.Context(), func(ctx *vertigo.Context) (err error) {
		if site, err = serveBridge(ctx); err != nil {
			return err
		}
		_, err = greet.Handle(ctx, func(_ context.Context, name string) (string, error) { return "hello " + name, nil })
		return err
	}); err != nil {
		log.Fatal(err)
	}

	// This stands in for a browser.
	socket, _, err := websocket.Dial(ctx, fmt.Sprintf("ws://%v/eventbus/websocket", site.Addr()), nil) //nolint:bodyclose // the library does
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(socket.Write(ctx, websocket.MessageText, []byte(`{"type":"send","address":"greet","body":"Ada","replyAddress":"1"}`)))
	_, reply, err := socket.Read(ctx)
	fmt.Println(string(reply), err)
	fmt.Println(socket.CloseNow(), rt.Close(ctx))
	// Output:
	// <nil>
	// {"type":"rec","address":"1","body":"hello Ada"} <nil>
	// <nil> <nil>
}
