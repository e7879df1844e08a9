// Package disk is a store in a directory, for one process on one machine. A commit returns once it is fsynced.
package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"go.etcd.io/bbolt"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/store"
)

// Open returns the store in dir, and creates the directory and an empty store if need be.
//
// It fails at once if the store is open already, in this process or another. It refuses a file that is truncated,
// damaged, not a store, or from a newer version, and leaves that as it is. It does not read the whole store, so
// damage to a record fails the calls that come upon it.
func Open(dir string) (store.Store, error) {
	b, err := open(dir, addressReserve)
	if err != nil {
		return nil, fmt.Errorf("disk: opening the store in %q: %w", dir, err)
	}
	return storage.AsStore(b), nil
}

func open(path string, reserve int64) (_ *backend, err error) {
	dir, err := lockDirectory(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, dir.unlock())
		}
	}()
	if err := createIfAbsent(dir); err != nil {
		return nil, err
	}
	f, err := openFile(dir.file(storeFile), reserve, false)
	if err != nil {
		return nil, err
	}
	// The process that made the file may have been killed before it synced the name.
	if err := syncDirectory(dir.path); err != nil {
		return nil, errors.Join(err, f.close())
	}
	dir.removeSpools()
	return &backend{dir: dir, reserve: reserve, file: f}, nil
}

func createIfAbsent(dir *directory) error {
	if found, err := dir.has(storeFile); found || err != nil {
		return err
	}
	switch found, err := dir.has(restoringFile); {
	case err != nil:
		return err
	case found: // an empty store would pass for the restored one
		return fmt.Errorf("a restore was interrupted: restore again, or remove %s to begin with an empty store", restoringFile)
	}
	return create(dir, creatingFile, func(*bbolt.DB) error { return nil })
}

// create builds a store under a temporary name and then renames it, so that the store's file is never incomplete.
func create(dir *directory, temporary string, populate func(*bbolt.DB) error) (err error) {
	path := dir.file(temporary)
	defer func() {
		if err != nil {
			_ = os.Remove(path) // the next attempt overwrites it otherwise
		}
	}()
	if err := os.Truncate(path, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	options := boltOptions()
	options.NoSync = true
	db, err := bbolt.Open(path, 0o600, options)
	if err != nil {
		return err
	}
	if err = db.Update(createLayout); err == nil {
		err = populate(db)
	}
	if err == nil {
		err = db.Sync()
	}
	if err := errors.Join(err, db.Close(), dir.syncParents()); err != nil {
		return err
	}
	if err := os.Rename(path, dir.file(storeFile)); err != nil {
		return err
	}
	return syncDirectory(dir.path)
}
