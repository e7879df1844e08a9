package future_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

func lookUp(_ context.Context, item string) (int, error) { return len(item), nil } // a database, say

func ExampleBlocking() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	price := eventbus.NewAddress[string, int]("price")
	_, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		cache := map[string]int{}
		_, err := price.Handle(ctx, func(ctx context.Context, item string) (int, error) {
			if cents, ok := cache[item]; ok {
				return cents, nil
			}
			cents, err := future.Blocking(ctx, func(ctx context.Context) (int, error) {
				return lookUp(ctx, item) // on a worker: it may block, and must not touch cache
			}).Await(ctx)
			if err == nil {
				cache[item] = cents // a task again; others have run meanwhile
			}
			return cents, err
		})
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx := rt.Context()
	fmt.Println(future.All(price.RequestAsync(ctx, "tea"), price.RequestAsync(ctx, "coffee")).Await(ctx))
	// Output: [3 6] <nil>
}
