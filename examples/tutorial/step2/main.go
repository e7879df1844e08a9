// Library lends e-books, each to one reader at a time.
package main

import (
	"flag"
	"log"

	"github.com/vertigo/vertigo"
)

func main() {
	flag.Parse()
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	if err := serve(rt); err != nil {
		log.Fatal(err)
	}
}
