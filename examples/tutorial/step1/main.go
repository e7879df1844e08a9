// Library lends e-books, each to one reader at a time.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
)

func main() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	ctx := rt.Context()
	if _, err := deploy.Verticle(ctx, func() *library { return &library{} }); err != nil {
		log.Fatal(err)
	}
	for _, reader := range []string{"ada", "grace"} {
		if b, err := borrow.Request(ctx, loan{Title: "dune", Reader: reader}); err != nil {
			fmt.Println(reader, "is refused:", err)
		} else {
			fmt.Println(b.Reader, "has dune")
		}
	}
	if err := rt.Close(context.Background()); err != nil {
		log.Fatal(err)
	}
}
