// Library lends e-books, each to one reader at a time.
package main

import (
	"flag"
	"log"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/store/disk"
)

func main() {
	data := flag.String("data", "data", "the directory of the store")
	flag.Parse()
	kept, err := disk.Open(*data)
	if err != nil {
		log.Fatal(err)
	}
	rt, err := vertigo.New(vertigo.WithStore(kept)) // the runtime closes the store
	if err != nil {
		log.Fatal(err)
	}
	if err := serve(rt); err != nil {
		log.Fatal(err)
	}
}
