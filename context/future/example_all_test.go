package future_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
)

func ExampleAll() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()
	price := eventbus.NewAddress[string, int]("price")
	if _, err := price.Handle(ctx, func(_ context.Context, item string) (int, error) { return len(item), nil }); err != nil {
		log.Fatal(err)
	}
	tea, coffee := price.RequestAsync(ctx, "tea"), price.RequestAsync(ctx, "coffee")
	fmt.Println(future.All(tea, coffee).Await(ctx)) // [3 6] <nil>
	// Output: [3 6] <nil>
}
