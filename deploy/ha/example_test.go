package ha_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
)

// billing reports its fencing token, which a real one would give its database with every write.
type billing struct{ tokens chan<- uint64 }

func (b billing) Start(ctx *vertigo.Context) error {
	b.tokens <- ha.Token(ctx)
	return nil
}

// offer is what every node does at its start.
func offer(ctx *vertigo.Context, construct func() vertigo.Verticle) error {
	if err := deploy.From(ctx).Register("billing", construct); err != nil {
		return err
	}
	group, err := ha.Join(ctx)
	if err != nil {
		return err
	}
	return group.Deploy(ctx, "billing")
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Two nodes offer one deployment. It runs on the first, and moves when that closes.
func Example() {
	dir, err := os.MkdirTemp("", "broker")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	broker, err := embedded.Start(dir)
	check(err)
	defer func() { check(broker.Close()) }()

	tokens := make(chan uint64, 2)
	startNode := func() *vertigo.Runtime {
		node, err := cluster.Connect(broker.URL())
		check(err)
		rt, err := vertigo.New(vertigo.WithCluster(node))
		check(err)
		check(offer(rt.Context(), func() vertigo.Verticle { return billing{tokens} }))
		return rt
	}
	first, second := startNode(), startNode()
	defer func() { check(second.Close(context.Background())) }()
	fmt.Println("starts so far:", len(tokens))

	check(first.Close(context.Background()))
	before, after := <-tokens, <-tokens
	fmt.Println("it moved, with a higher token:", after > before)
	// Output:
	// starts so far: 1
	// it moved, with a higher token: true
}
