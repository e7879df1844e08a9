package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The files in a store's directory.
const (
	storeFile     = "store.db"
	creatingFile  = "store.db.creating"
	restoringFile = "store.db.restoring"
	spoolPrefix   = "store.db.spool-"
)

var errInUse = errors.New("it is in use, by this process or another")

// directory is a store's, and is locked. The lock covers what bbolt's own cannot: creating, checking and reopening.
type directory struct {
	path    string   // absolute
	created []string // the directories that had to be made, deepest first
	unlock  func() error
}

// lockDirectory creates the directory if need be.
func lockDirectory(path string) (*directory, error) {
	if path == "" {
		return nil, errors.New("the directory's name is empty")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	d := &directory{path: path}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		d.created = append(d.created, path)
	}
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return nil, err
	}
	if d.unlock, err = lock(d.path); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *directory) file(name string) string { return filepath.Join(d.path, name) }

// has counts a link that leads nowhere, such as to a volume that is not mounted.
func (d *directory) has(name string) (bool, error) {
	_, err := os.Lstat(d.file(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// syncParents makes the path to the directory durable. It tries all of the path, which a process that was killed may
// have made, but minds errors only where this one has made something: the rest may be read-only, or closed to us.
func (d *directory) syncParents() error {
	for i, path := 0, d.path; path != filepath.Dir(path); i, path = i+1, filepath.Dir(path) {
		if err := syncDirectory(filepath.Dir(path)); err != nil && i < len(d.created) {
			return err
		}
	}
	return nil
}

// removeCreated removes the directories that were made, as far as they are empty.
func (d *directory) removeCreated() {
	for _, path := range d.created {
		_ = os.Remove(path)
	}
}

// removeSpools frees the room that a killed backup took. A failure costs only that room.
func (d *directory) removeSpools() {
	entries, _ := os.ReadDir(d.path)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), spoolPrefix) {
			_ = os.Remove(d.file(entry.Name()))
		}
	}
}
