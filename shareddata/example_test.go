package shareddata_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/store"
)

func Example() {
	rt, err := vertigo.New(vertigo.WithStore(store.Memory()))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()

	logins := shareddata.NewMap[string]("logins")
	if err := logins.Put(ctx, "f81d", "ada", shareddata.TTL(time.Hour)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(logins.Get(ctx, "f81d")) // ada true <nil>

	invoices := shareddata.NewCounter("invoices")
	fmt.Println(invoices.Add(ctx, 1)) // 1 <nil>
	fmt.Println(invoices.Add(ctx, 1)) // 2 <nil>

	err = shareddata.NewLock("export").Do(ctx, func(ctx context.Context, token uint64) error {
		fmt.Println("exporting, with token", token)
		return vertigo.Sleep(ctx, time.Millisecond) // other tasks run meanwhile
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// ada true <nil>
	// 1 <nil>
	// 2 <nil>
	// exporting, with token 1
}

func ExampleMap_Update() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()

	attempts := shareddata.NewMap[int]("attempts", shareddata.Local())
	for range 3 {
		n, err := attempts.Update(ctx, "ada", func(n int, _ bool) (int, error) {
			if n == 2 {
				return 0, fmt.Errorf("only %d a minute", n)
			}
			return n + 1, nil
		}, shareddata.TTL(time.Minute), shareddata.KeepTTL())
		fmt.Println(n, err)
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
	// 0 only 2 a minute
}
