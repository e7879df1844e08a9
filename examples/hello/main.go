// Hello deploys one verticle and asks it for two greetings.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

var greet = eventbus.NewAddress[string, string]("greet")

type greeter struct{ seen int } // no lock: one task at a time

func (g *greeter) Start(ctx *vertigo.Context) error {
	_, err := greet.Handle(ctx, func(_ context.Context, name string) (string, error) {
		g.seen++
		return fmt.Sprintf("hello %s, visitor %d", name, g.seen), nil
	})
	return err
}

func main() {
	rt, err := vertigo.New()
	if err == nil {
		err = errors.Join(run(rt.Context()), rt.Close(context.Background()))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	if _, err := deploy.Verticle(ctx, func() *greeter { return &greeter{} }); err != nil {
		return err
	}
	for _, name := range []string{"Ada", "Grace"} {
		greeting, err := greet.Request(ctx, name)
		if err != nil {
			return err
		}
		fmt.Println(greeting)
	}
	return nil
}
