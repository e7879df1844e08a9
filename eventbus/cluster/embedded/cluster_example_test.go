package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
)

// startNode starts one of the servers, and a runtime that uses it.
func startNode(dir, own string, all []string, password string) (*embedded.Server, *vertigo.Runtime, error) {
	broker, err := embedded.Start(dir, embedded.Cluster(own, all...), embedded.UserPassword("shop", password))
	if err != nil {
		return nil, nil, err
	}
	node, err := cluster.Connect(broker.URL(), cluster.UserPassword("shop", password))
	if err != nil {
		return nil, nil, errors.Join(err, broker.Close())
	}
	rt, err := vertigo.New(vertigo.WithCluster(node))
	if err != nil {
		return nil, nil, errors.Join(err, broker.Close())
	}
	return broker, rt, nil
}

func freeAddresses(n int) (addrs []string, err error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer func() { check(l.Close()) }()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs, nil
}

// Three nodes, which would usually be on three machines, need no other server.
func ExampleCluster() {
	dir, err := os.MkdirTemp("", "brokers")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	all, err := freeAddresses(3)
	check(err)

	var brokers [3]*embedded.Server
	var nodes [3]*vertigo.Runtime
	var started sync.WaitGroup
	for i, own := range all {
		started.Go(func() { // together, because each waits for the others
			var err error
			brokers[i], nodes[i], err = startNode(filepath.Join(dir, strconv.Itoa(i)), own, all, "secret")
			check(err)
		})
	}
	started.Wait()

	greet := eventbus.NewAddress[string, string]("greet")
	_, err = greet.Handle(nodes[0].Context(), func(_ context.Context, name string) (string, error) { return "hello " + name, nil })
	check(err)
	fmt.Println(greet.Request(nodes[2].Context(), "Ada"))

	for _, rt := range nodes {
		check(rt.Close(context.Background()))
	}
	for _, broker := range brokers {
		check(broker.Close())
	}
	// Output: hello Ada <nil>
}
