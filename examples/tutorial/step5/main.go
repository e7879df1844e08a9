// Library lends e-books, each to one reader at a time.
package main

import (
	"errors"
	"flag"
	"log"
	"strings"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
)

var (
	data  = flag.String("data", "data", "this node's directory")
	own   = flag.String("cluster", "", "the address at which the other nodes reach this one")
	peers = flag.String("peers", "", "the -cluster addresses of all the nodes, separated by commas")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	broker, err := embedded.Start(*data, embedded.Cluster(*own, strings.Split(*peers, ",")...))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.Close()) }()

	node, err := cluster.Connect(broker.URL(), cluster.JoinTimeout(5*time.Minute)) // time to start the others
	if err != nil {
		return err
	}
	rt, err := vertigo.New(vertigo.WithCluster(node)) // with no other store, it uses the cluster's
	if err != nil {
		return err
	}
	return serve(rt)
}
