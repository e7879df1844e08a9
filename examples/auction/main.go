// Auction is an auction house made of entities. Kill it at any moment and start it again: every bid that it
// acknowledged is there, the money adds up, and each seller is paid once.
//
//	go run ./examples/auction             # serves, and prints what to try
//	go run ./examples/auction -nodes 3    # the same as three processes, of which any one may be lost
//	go run ./examples/auction -load 10s   # in another terminal: bids, and then checks the books
//
// The nodes of -nodes are started, and started again, from the program's own file, which go run keeps to itself. To
// upgrade them one at a time, or to roll them back, run a file that you can replace:
//
//	go build -o auction ./examples/auction && ./auction -nodes 3
//	go build -o auction ./examples/auction   # in another terminal, from the other version
//	kill <a node's process>                  # and the next, once that node has said where it serves
//
// Read lot.go and wallet.go first. A lot makes requests of a wallet, and a wallet only ever sends to a lot, so the
// two never wait for each other:
//
//	a bid:     lot --hold--> wallet, and lot --release--> the wallet of whoever led before
//	soon after:      wallet --check--> lot, which releases the hold if its bid does not lead
//	the end:   lot --capture--> wallet --pay--> lot --> the payment provider, and lot --earn--> the seller's wallet
//
// Then read front.go, which serves their methods over HTTP, catalog.go, which lists the open lots from an index, and
// watch.go, which keeps the page up to date.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
	"github.com/vertigo/vertigo/store/postgres"
)

// config is the command line.
type config struct {
	data, listen, postgres string
	cluster, peers         string // the addresses at which this node's NATS server, and all of them, meet
	nodes                  int
	load                   time.Duration
	child                  bool
}

func main() {
	var c config
	flag.StringVar(&c.data, "data", "auction-data", "the `directory` of the store")
	flag.StringVar(&c.listen, "listen", "localhost:8080", "the `address` of the auction house")
	flag.StringVar(&c.postgres, "postgres", "", "keep the store in the PostgreSQL at this `URL`")
	flag.IntVar(&c.nodes, "nodes", 1, "run 3 to 9 processes as a cluster, on -listen's port and the next ones")
	flag.StringVar(&c.cluster, "cluster", "", "be one node of a cluster, which the others reach at this `address`")
	flag.StringVar(&c.peers, "peers", "", "the -cluster `addresses` of all the nodes, separated by commas")
	flag.BoolVar(&c.child, "child", false, "stop when the input ends, as the processes of -nodes do")
	flag.DurationVar(&c.load, "load", 0, "do not serve, but bid for this long at the house on -listen")
	flag.Parse()
	if flag.NArg() > 0 || c.load < 0 || c.nodes != 1 && (c.nodes < 3 || c.nodes > 9) || (c.cluster == "") != (c.peers == "") {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	if c.child {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the input too
			stop()
		}()
	}
	var err error
	switch {
	case c.load > 0:
		err = generateLoad(ctx, "http://"+c.listen, c.load, os.Stdout)
	case c.nodes > 1:
		err = runNodes(ctx, c)
	default:
		err = serve(ctx, c)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "auction:", err)
		os.Exit(1)
	}
}

// serve runs the auction house until ctx ends. A cluster changes the runtime's options, and nothing else.
func serve(ctx context.Context, c config) (err error) {
	var opts []vertigo.Option
	if c.cluster != "" {
		var broker *embedded.Server
		if broker, err = embedded.Start(c.data, embedded.Cluster(c.cluster, strings.Split(c.peers, ",")...)); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, broker.Close()) }()
		node, err := cluster.Connect(broker.URL())
		if err != nil {
			return err
		}
		opts = append(opts, vertigo.WithCluster(node))
	}
	if kept, err := openStore(ctx, c); err != nil {
		return err
	} else if kept != nil {
		opts = append(opts, vertigo.WithStore(kept))
	}
	rt, err := vertigo.New(opts...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close(context.Background())) }()

	if _, err := deploy.Func(rt.Context(), hostProvider); err != nil {
		return err
	}
	if _, err := deploy.Func(rt.Context(), hostHouse, deploy.Instances(runtime.GOMAXPROCS(0))); err != nil {
		return err
	}
	if _, err := deploy.Verticle(rt.Context(), func() *front { return &front{addr: c.listen, out: os.Stdout} }); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// openStore returns nil for the cluster's own, which is in JetStream.
func openStore(ctx context.Context, c config) (store.Store, error) {
	switch {
	case c.postgres != "":
		return postgres.Open(ctx, c.postgres)
	case c.cluster != "":
		return nil, nil
	}
	return disk.Open(c.data)
}
