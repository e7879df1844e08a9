package entity_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/store"
)

type show struct{ Sold int } // the state of one show

var (
	shows     = entity.NewKind[show]("show")
	sellSeats = entity.NewMethod[int, int](shows, "sell") // takes a number of seats, and gives how many are left
)

func onSellSeats(t *entity.Turn[show], seats int) (int, error) {
	if seats < 1 || seats > 100-t.State.Sold {
		return 0, &eventbus.Failure{Code: 409, Message: "those seats cannot be had"}
	}
	t.State.Sold += seats
	return 100 - t.State.Sold, nil
}

type boxOffice struct{}

func (*boxOffice) Start(ctx *vertigo.Context) error {
	return shows.Host(ctx, sellSeats.Handle(onSellSeats))
}

func Example() {
	rt, err := vertigo.New(vertigo.WithStore(store.Memory())) // or a store from disk.Open
	if err != nil {
		log.Fatal(err)
	}
	ctx := rt.Context()
	if _, err := deploy.Verticle(ctx, func() *boxOffice { return &boxOffice{} }); err != nil {
		log.Fatal(err)
	}
	fmt.Println(sellSeats.Request(ctx, "hamlet", 2))                       // 98
	fmt.Println(sellSeats.Request(ctx, "hamlet", 3, entity.ID("order-7"))) // 95
	fmt.Println(sellSeats.Request(ctx, "hamlet", 3, entity.ID("order-7"))) // 95 again: it counts once
	fmt.Println(sellSeats.Request(ctx, "macbeth", 1))                      // 99
	fmt.Println(rt.Close(context.Background()))
	// Output:
	// 98 <nil>
	// 95 <nil>
	// 95 <nil>
	// 99 <nil>
	// <nil>
}
