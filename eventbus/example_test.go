package eventbus_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

var (
	reserve = eventbus.NewAddress[string, int]("stock.reserve") // an item in, the number left out
	soldOut = eventbus.NewTopic[string]("stock.sold-out")
)

func startStock(ctx *vertigo.Context) error {
	left := map[string]int{"tea": 1}
	_, err := reserve.Handle(ctx, func(ctx context.Context, item string) (int, error) {
		if left[item] == 0 {
			return 0, &eventbus.Failure{Code: 409, Message: "none left"}
		}
		left[item]--
		if left[item] == 0 {
			return 0, soldOut.Publish(ctx, item)
		}
		return left[item], nil
	})
	return err
}

func Example() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()
	if _, err := soldOut.Consume(ctx, func(e eventbus.Event[string]) { fmt.Println("sold out:", e.Body()) }); err != nil {
		log.Fatal(err)
	}
	if _, err := deploy.Func(ctx, startStock); err != nil {
		log.Fatal(err)
	}
	for range 2 {
		_, err := reserve.Request(ctx, "tea", eventbus.Timeout(10*time.Second))
		if failure, ok := errors.AsType[*eventbus.Failure](err); ok {
			fmt.Println("refused with code", failure.Code)
		}
	}
	// Unordered output:
	// sold out: tea
	// refused with code 409
}
