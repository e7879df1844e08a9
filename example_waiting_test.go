package vertigo_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

// A handler waits for another verticle's reply without holding its event loop.
func Example_waiting() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	price := eventbus.NewAddress[string, int]("price")
	total := eventbus.NewAddress[int, int]("total")
	if _, err := price.Handle(rt.Context(), func(context.Context, string) (int, error) { return 250, nil }); err != nil {
		log.Fatal(err)
	}
	_, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		_, err := total.Handle(ctx, func(ctx context.Context, cups int) (int, error) {
			cents, err := price.Request(ctx, "tea") // other tasks run meanwhile
			return cups * cents, err
		})
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(total.Request(rt.Context(), 3))
	// Output: 750 <nil>
}

// The auction closes while a bid waits for the bank, so the bid is refused.
func Example_stateAcrossAWait() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	bid := eventbus.NewAddress[int, bool]("auction.bid")
	end := eventbus.NewAddress[struct{}, struct{}]("auction.end")
	checkFunds := eventbus.NewAddress[int, struct{}]("bank.check-funds")

	// This bank always answers just after the auction has ended.
	_, err = checkFunds.Handle(rt.Context(), func(ctx context.Context, _ int) (struct{}, error) {
		return end.Request(ctx, struct{}{})
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		open := true
		if _, err := end.Handle(ctx, func(context.Context, struct{}) (struct{}, error) {
			open = false
			return struct{}{}, nil
		}); err != nil {
			return err
		}
		_, err := bid.Handle(ctx, func(ctx context.Context, amount int) (accepted bool, err error) {
			if !open {
				return false, nil
			}
			if _, err := checkFunds.Request(ctx, amount); err != nil {
				return false, err
			}
			return open, nil // read it again: the auction may have closed during the wait
		})
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(bid.Request(rt.Context(), 100))
	// Output: false <nil>
}
