package scheduler_test

import (
	"context"
	"fmt"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/scheduler"
)

func ExampleOpenPool() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()
	database, err := scheduler.OpenPool(ctx, "database", 4)
	if err != nil {
		log.Fatal(err)
	}
	query := func(context.Context) (bool, error) { return vertigo.OnWorker(), nil }
	fmt.Println(future.BlockingUnordered(ctx, query, future.OnPool(database)).Await(ctx))
	// Output: true <nil>
}
