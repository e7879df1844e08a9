package embedded_test

import (
	"fmt"
	"log"
	"os"

	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "broker")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	broker, err := embedded.Start(dir)
	check(err)
	defer func() { check(broker.Close()) }()

	node, err := cluster.Connect(broker.URL())
	check(err)
	defer func() { check(node.Close()) }()
	fmt.Println("connected:", node.Stats().Connected)
	// Output: connected: true
}
