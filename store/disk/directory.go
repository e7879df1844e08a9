package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/vertigo/vertigo/internal/store/guardfs"
)

// The names in a store's directory.
const (
	storeFile     = "store.db"
	dataDirectory = "store.data"
	oldFile       = "store.db.layout1"
	creatingFile  = "store.db.creating"
	restoringFile = "store.db.restoring"
	migratingFile = "store.db.migrating"
	spoolPrefix   = "store.db.spool-"
)

// draftFiles are the names that store.db has while the data directory is being built.
var draftFiles = []string{creatingFile, restoringFile, migratingFile}

var errInUse = errors.New("it is in use, by this process or another")

// directory is a store's, and is locked.
type directory struct {
	fs      vfs.FS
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
	d := &directory{fs: vfs.Default, path: path}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		_, err := os.Lstat(path)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
		d.created = append(d.created, path)
	}
	err = os.MkdirAll(d.path, 0o700)
	if err != nil {
		return nil, err
	}
	d.unlock, err = lock(d.path)
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *directory) file(name string) string { return d.fs.PathJoin(d.path, name) }

// listing is the names in a directory. It counts a link that leads nowhere, such as to a volume that is not mounted.
type listing []string

func (d *directory) list() (listing, error) { return d.fs.List(d.path) }

func (l listing) has(name string) bool { return slices.Contains(l, name) }

func (d *directory) sync() error { return guardfs.SyncDirectory(d.fs, d.path) }

// syncParents makes the path to the directory durable. It tries all of the path, which a process that was killed may
// have made, but minds errors only where this one has made something: the rest may be read-only, or closed to us.
func (d *directory) syncParents() error {
	path := d.path
	for i := 0; path != d.fs.PathDir(path); i++ {
		path = d.fs.PathDir(path)
		err := guardfs.SyncDirectory(d.fs, path)
		if err != nil && i < len(d.created) {
			return err
		}
	}
	return nil
}

// removeCreated removes the directories that were made, as far as they are empty.
func (d *directory) removeCreated() {
	for _, path := range d.created {
		_ = d.fs.Remove(path)
	}
}

// removeTemporary removes drafts, and what a killed backup left. A failure costs only their room.
func (d *directory) removeTemporary() {
	names, _ := d.list()
	for _, name := range names {
		if strings.HasPrefix(name, spoolPrefix) || slices.Contains(draftFiles, name) {
			_ = d.fs.Remove(d.file(name))
		}
	}
}
