package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/store/postgres"
)

func start(ctx context.Context, url string) (*vertigo.Runtime, error) {
	kept, err := postgres.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	rt, err := vertigo.New(vertigo.WithStore(kept))
	if err != nil {
		return nil, errors.Join(err, kept.Close())
	}
	return rt, nil
}

func Example() {
	rt, err := start(context.Background(), os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(shareddata.NewCounter("visits").Add(rt.Context(), 1))
	fmt.Println(rt.Close(context.Background()))
}
