// Package guardfs is the file system that the disk store puts between Pebble and the disk. It has two guards.
//
// Pebble ends the process when a write or a sync fails. So at the first failure the FS keeps the error, lets nothing
// more reach the disk, and tells Pebble that all is well. The disk is then as a crash at that moment would leave it,
// which Pebble recovers from. The FS's owner asks [FS.Err] before it believes Pebble.
//
// Pebble takes damage in a log or a MANIFEST for the torn end of a crash, drops what follows, and deletes the tables
// that it then knows nothing of. So the FS keeps a [witness] of what was synced, and [Open] refuses what falls short.
package guardfs

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// compactionCategory is what Pebble gives Create for the tables of a compaction.
const compactionCategory = "pebble-compaction"

// ErrClosing ends a compaction. It is no failure of the file system.
var ErrClosing = errors.New("the store is closing")

// FS guards one directory, for one opening of Pebble. It is safe for concurrent use.
type FS struct {
	vfs.FS
	dir     string
	failure atomic.Pointer[error] // set once
	closing atomic.Bool

	mu      sync.Mutex // guards what follows, and is held while the witness is written
	witness witness
	file    vfs.File // the witness's, once writing has begun
	encoded []byte
	orphans []string // the tables that were created since a MANIFEST was last written to, so that none names them
}

// New guards an empty directory.
func New(disk vfs.FS, dir string) *FS { return &FS{FS: disk, dir: dir} }

// Open guards a directory that has a store, once it has checked the files against the witness. It changes nothing.
func Open(disk vfs.FS, dir string) (*FS, error) {
	w, err := readWitness(disk, dir)
	if err != nil {
		return nil, err
	}
	for _, p := range w.prefixes {
		err := p.check(disk, dir)
		if err != nil {
			return nil, err
		}
	}
	return &FS{FS: disk, dir: dir, witness: w}, nil
}

// Err returns the first failure. While it is nil, all that Pebble has been told is true.
func (fs *FS) Err() error {
	failure := fs.failure.Load()
	if failure == nil {
		return nil
	}
	return *failure
}

// Fail cuts Pebble off from the disk, unless err is nil.
func (fs *FS) Fail(err error) {
	if err != nil {
		failure := err // so that only a failure allocates
		fs.failure.CompareAndSwap(nil, &failure)
	}
}

// change makes a change to the disk unless one has failed, and reports whether it was made.
func (fs *FS) change(do func() error) bool {
	if fs.Err() != nil {
		return false
	}
	err := do()
	fs.Fail(err)
	return err == nil
}

// BeginWriting comes before Pebble is opened for writing. It syncs the witness, which may so far be in memory only.
func (fs *FS) BeginWriting() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.change(func() (err error) {
		fs.file, err = fs.FS.OpenReadWrite(fs.PathJoin(fs.dir, witnessFile), vfs.WriteCategoryUnspecified)
		return err
	})
	fs.syncWitness()
}

// LastCommit returns the latest version that was given to Committed, or after a power cut an earlier one.
func (fs *FS) LastCommit() uint64 {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.witness.commit
}

// Committed notes that a commit has been synced. It costs a small write and no sync.
func (fs *FS) Committed(version uint64) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.witness.commit = version
	fs.writeWitness(latestCopy)
}

// StopCompactions makes the next write of each fail with [ErrClosing], since Pebble's Close waits for them.
func (fs *FS) StopCompactions() { fs.closing.Store(true) }

// Close comes after Pebble's. After a failure it frees the room of the tables that were written in vain.
func (fs *FS) Close() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.file == nil {
		return
	}
	fs.syncWitness()
	fs.Fail(fs.file.Close())
	if fs.Err() != nil {
		for _, path := range fs.orphans {
			_ = fs.FS.Remove(path) // or else Pebble does, when it is next opened for writing
		}
	}
}

// writeWitness is called with mu held.
func (fs *FS) writeWitness(offset int64) {
	fs.change(func() error {
		fs.encoded = fs.witness.appendTo(fs.encoded[:0])
		_, err := fs.file.WriteAt(fs.encoded, offset)
		return err
	})
}

// syncWitness is called with mu held. Only one copy at a time has unsynced bytes, so a power cut cannot tear both.
func (fs *FS) syncWitness() {
	for _, offset := range []int64{latestCopy, syncedCopy} {
		fs.writeWitness(offset)
		fs.change(func() error { return fs.file.SyncData() })
	}
}

// forget comes before a file is removed or overwritten, so that no witness on the disk asks for it.
func (fs *FS) forget(path string) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.witness.remove(fs.PathBase(path)) {
		fs.syncWitness()
	}
}

func isLog(name string) bool      { return strings.HasSuffix(name, ".log") }
func isManifest(name string) bool { return strings.HasPrefix(name, "MANIFEST-") }
func isTable(name string) bool    { return strings.HasSuffix(name, ".sst") }

// openForWriting returns a file that leads nowhere if open fails.
func (fs *FS) openForWriting(path string, open func() (vfs.File, error)) (*file, error) {
	f := &file{fs: fs, written: prefix{name: fs.PathBase(path)}}
	f.witnessed = isLog(f.written.name) || isManifest(f.written.name)
	fs.change(func() error {
		opened, err := open()
		if err == nil {
			f.File = opened
		}
		return err
	})
	if f.File != nil {
		return f, nil
	}
	var err error
	f.File, err = vfs.NewMem().Create("nowhere", vfs.WriteCategoryUnspecified)
	return f, err
}

// Create implements vfs.FS.
func (fs *FS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	fs.forget(path)
	f, err := fs.openForWriting(path, func() (vfs.File, error) {
		if isTable(path) {
			fs.mu.Lock()
			fs.orphans = append(fs.orphans, path)
			fs.mu.Unlock()
		}
		return fs.FS.Create(path, category)
	})
	f.ofCompaction = category == compactionCategory
	return f, err
}

// ReuseForWrite implements vfs.FS.
func (fs *FS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	fs.forget(from)
	return fs.openForWriting(to, func() (vfs.File, error) { return fs.FS.ReuseForWrite(from, to, category) })
}

// OpenReadWrite implements vfs.FS. Pebble needs it only for a cache of remote files.
func (fs *FS) OpenReadWrite(string, vfs.DiskWriteCategory, ...vfs.OpenOption) (vfs.File, error) {
	return nil, errors.ErrUnsupported
}

// OpenDir implements vfs.FS.
func (fs *FS) OpenDir(path string) (vfs.File, error) {
	dir, err := fs.FS.OpenDir(path)
	if err != nil {
		return nil, err
	}
	return &directory{File: dir, fs: fs}, nil
}

// Remove implements vfs.FS.
func (fs *FS) Remove(path string) error {
	fs.forget(path)
	fs.change(func() error {
		err := fs.FS.Remove(path)
		if errors.Is(err, os.ErrNotExist) {
			return nil
		}
		return err
	})
	return nil
}

// RemoveAll implements vfs.FS. Pebble needs it only for checkpoints.
func (fs *FS) RemoveAll(string) error { return errors.ErrUnsupported }

// Link implements vfs.FS. Pebble needs it only for checkpoints and ingestion.
func (fs *FS) Link(_, _ string) error { return errors.ErrUnsupported }

// Rename implements vfs.FS.
func (fs *FS) Rename(from, to string) error {
	fs.change(func() error { return fs.FS.Rename(from, to) })
	return nil
}

// MkdirAll implements vfs.FS.
func (fs *FS) MkdirAll(path string, mode os.FileMode) error {
	fs.change(func() error { return fs.FS.MkdirAll(path, mode) })
	return nil
}

// Lock does nothing: the FS's owner has locked the directory, in a way that needs no room on the disk.
func (fs *FS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// Unwrap implements vfs.FS.
func (fs *FS) Unwrap() vfs.FS { return fs.FS }
