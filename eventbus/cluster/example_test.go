package cluster_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
)

var greet = eventbus.NewAddress[string, string]("greet")

type greeter struct{}

func (greeter) Start(ctx *vertigo.Context) error {
	_, err := greet.Handle(ctx, func(_ context.Context, name string) (string, error) { return "hello " + name, nil })
	return err
}

func startNode(url string) (*vertigo.Runtime, error) {
	node, err := cluster.Connect(url, cluster.Namespace("shop"))
	if err != nil {
		return nil, err
	}
	return vertigo.New(vertigo.WithCluster(node))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Two runtimes, which would usually be two processes, share one bus.
func Example() {
	dir, err := os.MkdirTemp("", "broker")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	broker, err := embedded.Start(dir)
	check(err)
	defer func() { check(broker.Close()) }()

	here, err := startNode(broker.URL())
	check(err)
	defer func() { check(here.Close(context.Background())) }()
	there, err := startNode(broker.URL())
	check(err)
	defer func() { check(there.Close(context.Background())) }()

	_, err = greet.Handle(there.Context(), func(_ context.Context, name string) (string, error) {
		return "hello " + name, nil
	})
	check(err)
	fmt.Println(greet.Request(here.Context(), "Ada"))
	// Output: hello Ada <nil>
}

// The program then understands "run greeter -cluster URL".
func ExampleConnect_launcher() {
	launcher.Main(
		launcher.Verticles{"greeter": func() vertigo.Verticle { return greeter{} }},
		launcher.Cluster(cluster.Connect, cluster.Namespace("shop")),
	)
}
