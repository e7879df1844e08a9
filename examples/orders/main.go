// Orders is a shop that fulfils each order by a workflow. Its bank loses answers, its manager rejects some orders and
// overlooks others, and its customers change their minds. Kill it at any moment and start it again: no order is charged
// twice, and each that was charged is shipped or refunded.
//
//	go run ./examples/orders
//
// Read shop.go first. The store is in the directory orders-data, or that of -data. To watch the shop, add
// -inspect :8081 for the live page, -metrics localhost:9464 for Prometheus, and -traces spans.json for a file of spans.
package main

import (
	"log"
	"os"
	"slices"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/store/disk"
)

// town is the shop, with those whom it deals with.
type town struct {
	out        *log.Logger
	orderEvery time.Duration
}

func (t *town) Start(ctx *vertigo.Context) error {
	_, err := deploy.Verticle(ctx, func() *outside { return &outside{out: t.out, flaky: true} })
	if err != nil {
		return err
	}
	_, err = deploy.Verticle(ctx, func() *shop { return &shop{pay: payByCard} })
	if err != nil {
		return err
	}
	_, err = deploy.Verticle(ctx, func() *people { return &people{out: t.out, orderEvery: t.orderEvery} })
	return err
}

// launch runs the town with the process's flags, and exits.
func launch(orderEvery time.Duration) {
	os.Args = slices.Insert(os.Args, 1, "run", "town", "-data", "orders-data") // the launcher's command, as there is only one
	verticles := launcher.Verticles{"town": func() vertigo.Verticle { return &town{log.New(os.Stdout, "", 0), orderEvery} }}
	launcher.Main(verticles, append(new(telemetry).flags(), launcher.Data(disk.Open))...)
}

func main() { launch(300 * time.Millisecond) }
