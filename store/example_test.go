package store_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

func copyToCluster(ctx context.Context, dir, natsURL string) error {
	src, err := disk.Open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	node, err := cluster.Connect(natsURL)
	if err != nil {
		return err
	}
	defer func() { _ = node.Close() }()
	dst, err := node.OpenStore(ctx)
	if err != nil {
		return err
	}
	return errors.Join(store.Copy(ctx, dst, src), dst.Close())
}

// A service that began on a disk goes on in a cluster.
func ExampleCopy() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()
	visit := func(where vertigo.Option) {
		rt := must(vertigo.New(where))
		defer func() { _ = rt.Close(ctx) }()
		fmt.Println(shareddata.NewCounter("visits").Add(rt.Context(), 1))
	}

	data := filepath.Join(dir, "data")
	visit(vertigo.WithStore(must(disk.Open(data))))

	nats := must(embedded.Start(filepath.Join(dir, "nats")))
	defer func() { _ = nats.Close() }()
	fmt.Println(copyToCluster(ctx, data, nats.URL()))
	visit(vertigo.WithCluster(must(cluster.Connect(nats.URL()))))
	// Output:
	// 1 <nil>
	// <nil>
	// 2 <nil>
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
