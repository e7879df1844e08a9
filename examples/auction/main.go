// Auction is an auction house made of entities. Kill it at any moment and start it again: every bid that it
// acknowledged is there, the money adds up, and each seller is paid once.
//
//	go run ./examples/auction             # serves, and prints what to try
//	go run ./examples/auction -load 10s   # in another terminal: bids, and then checks the books
//
// Read lot.go and wallet.go first. A lot makes requests of a wallet, and a wallet only ever sends to a lot, so the
// two never wait for each other:
//
//	a bid:     lot --hold--> wallet, and lot --release--> the wallet of whoever led before
//	soon after:      wallet --check--> lot, which releases the hold if its bid does not lead
//	the end:   lot --capture--> wallet --pay--> lot --> the payment provider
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
	"syscall"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/store/disk"
)

func main() {
	data := flag.String("data", "auction-data", "the `directory` of the store")
	listen := flag.String("listen", "localhost:8080", "the `address` of the auction house")
	load := flag.Duration("load", 0, "do not serve, but bid for this long at the house on -listen")
	flag.Parse()
	if flag.NArg() > 0 || *load < 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	var err error
	if *load > 0 {
		err = generateLoad(ctx, "http://"+*listen, *load, os.Stdout)
	} else {
		err = serve(ctx, *data, *listen, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "auction:", err)
		os.Exit(1)
	}
}

// serve runs the auction house until ctx ends.
func serve(ctx context.Context, data, listen string, out io.Writer) (err error) {
	store, err := disk.Open(data)
	if err != nil {
		return err
	}
	rt, err := vertigo.New(vertigo.WithStore(store))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close(context.Background())) }()

	if _, err := deploy.Verticle(rt.Context(), newHouse, deploy.Instances(runtime.GOMAXPROCS(0))); err != nil {
		return err
	}
	if _, err := deploy.Verticle(rt.Context(), func() *front { return &front{addr: listen, out: out} }); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
