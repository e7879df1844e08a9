package disk_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

func start(dir string) (*vertigo.Runtime, store.Store, error) {
	kept, err := disk.Open(dir)
	if err != nil {
		return nil, nil, err
	}
	rt, err := vertigo.New(vertigo.WithStore(kept))
	if err != nil {
		return nil, nil, errors.Join(err, kept.Close())
	}
	return rt, kept, nil
}

func backUpTo(ctx context.Context, kept store.Store, path string) error {
	_, err := future.BlockingUnordered(ctx, func(ctx context.Context) (string, error) {
		f, err := os.Create(path)
		if err != nil {
			return "", err
		}
		return path, errors.Join(disk.Backup(ctx, kept, f), f.Sync(), f.Close())
	}).Await(ctx)
	return err
}

func restoreFrom(path, dir string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(disk.Restore(dir, f), f.Close())
}

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	rt, kept, err := start(filepath.Join(dir, "data"))
	if err != nil {
		panic(err)
	}
	backup := filepath.Join(dir, "backup")
	fmt.Println(backUpTo(rt.Context(), kept, backup), rt.Close(context.Background()), restoreFrom(backup, filepath.Join(dir, "copy")))
	// Output: <nil> <nil> <nil>
}
