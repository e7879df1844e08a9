// Sharing serves one port from several instances, and each response names the instance that made it.
//
//	go run ./examples/sharing run site --instances 4 [ADDRESS]
//	curl localhost:8080
package main

import (
	"fmt"
	"net/http"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/server"
)

type site struct {
	served int // no lock: requests are tasks
}

func (s *site) Start(ctx *vertigo.Context) error {
	addr := append(ctx.Args(), "localhost:8080")[0]
	listener, err := server.ListenHTTP(ctx, addr, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.served++
		index, count := ctx.Instance()
		fmt.Fprintf(w, "instance %d of %d, request %d\n", index+1, count, s.served)
	}))
	if err != nil {
		return err
	}
	ctx.Logger().Info("listening", "address", listener.Addr().String())
	return nil
}

func main() {
	launcher.Main(launcher.Verticles{"site": func() vertigo.Verticle { return &site{} }})
}
