package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/server"
)

var listen = flag.String("listen", "localhost:8080", "the address of the HTTP API")

// serve runs the library and its API until Ctrl-C, and then closes the runtime.
func serve(rt *vertigo.Runtime) (err error) {
	defer func() { err = errors.Join(err, rt.Close(context.Background())) }()
	stopped, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	if _, err := deploy.Verticle(rt.Context(), func() *library { return &library{} }); err != nil {
		return err
	}
	if _, err := deploy.Verticle(rt.Context(), func() *api { return &api{} }); err != nil {
		return err
	}
	<-stopped.Done()
	return nil
}

type api struct{}

func (*api) Start(ctx *vertigo.Context) error {
	s, err := server.ListenHTTP(ctx, *listen, routes(ctx))
	if err != nil {
		return err
	}
	fmt.Printf("process %d serves on %v\n", os.Getpid(), s.Addr())
	return nil
}
