// Cluster shows two nodes and a failover. It starts a NATS server and two copies of itself as nodes, asks
// a highly available verticle where it runs, kills that node, and asks until the other has taken over.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
)

const lease = 3 * time.Second // short, for the show

type whereabouts struct {
	Process int
	Token   uint64
}

var where = eventbus.NewAddress[struct{}, whereabouts]("where")

// beacon knows nothing of clusters, but for its token.
type beacon struct{}

func (beacon) Start(ctx *vertigo.Context) error {
	_, err := where.Handle(ctx, func(context.Context, struct{}) (whereabouts, error) {
		return whereabouts{os.Getpid(), ha.Token(ctx)}, nil
	})
	return err
}

func main() {
	var err error
	if len(os.Args) == 3 && os.Args[1] == "node" {
		err = withRuntime(os.Args[2], beNode)
	} else {
		err = show(os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func withRuntime(url string, run func(*vertigo.Context) error) error {
	node, err := cluster.Connect(url)
	if err != nil {
		return err
	}
	rt, err := vertigo.New(vertigo.WithCluster(node))
	if err != nil {
		return err
	}
	return errors.Join(run(rt.Context()), rt.Close(context.Background()))
}

// beNode is all that a node needs to do. It says when it is ready, and runs until its input ends.
func beNode(ctx *vertigo.Context) error {
	if err := deploy.From(ctx).Register("beacon", func() vertigo.Verticle { return beacon{} }); err != nil {
		return err
	}
	group, err := ha.Join(ctx, ha.Lease(lease))
	if err != nil {
		return err
	}
	if err := group.Deploy(ctx, "beacon"); err != nil {
		return err
	}
	fmt.Println()
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
