// Package disk is a store in a directory, for one process on one machine. A commit returns once it is fsynced.
package disk

import (
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/store"
)

// Open returns the store in dir, and creates the directory and an empty store if need be.
//
// It fails at once if the store is open already, in this process or another. It refuses a store that is truncated,
// damaged, not a store, or from a newer version, and leaves that as it is. It does not read the whole store, so
// damage to a record fails the calls that come upon it.
//
// It migrates a store of layout 1, which takes time and room in proportion, and logs its progress to [log/slog.Default].
func Open(dir string) (store.Store, error) {
	b, err := lockAndOpen(dir)
	if err != nil {
		return nil, fmt.Errorf("disk: opening the store in %q: %w", dir, err)
	}
	return storage.AsStore(b), nil
}

func lockAndOpen(path string) (*backend, error) {
	dir, err := lockDirectory(path)
	if err != nil {
		return nil, err
	}
	b, err := open(dir, standardSizes)
	if err != nil {
		return nil, errors.Join(err, dir.unlock())
	}
	return b, nil
}

func open(dir *directory, sizes sizes) (*backend, error) {
	err := prepare(dir, sizes)
	if err != nil {
		return nil, err
	}
	// The process that made the store may have been killed before it synced the name.
	err = dir.sync()
	if err != nil {
		return nil, err
	}
	e, err := openEngine(dir, sizes, history{})
	if err != nil {
		return nil, err
	}
	dir.removeTemporary()
	return &backend{dir: dir, sizes: sizes, engine: e}, nil
}

// prepare sees to it that the directory has a store of the present layout.
func prepare(dir *directory, sizes sizes) error {
	names, err := dir.list()
	switch {
	case err != nil:
		return err
	case names.has(storeFile):
		return migrateIfOld(dir, sizes)
	case names.has(restoringFile): // an empty store would pass for the restored one
		return fmt.Errorf("a restore was interrupted: restore again, or remove %s and %s to begin with an empty store",
			restoringFile, dataDirectory)
	case names.has(migratingFile):
		return storage.Damaged("%s is missing, though %s shows that there was a store", storeFile, migratingFile)
	case names.has(oldFile):
		return storage.Damaged("%s is missing, though %s shows that there was a store", storeFile, oldFile)
	}
	return build(dir, sizes, creatingFile, func(*loader) error { return nil })
}
