package guardfs

import (
	"errors"
	"hash/crc32"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// file is one that Pebble appends to, from one goroutine at a time.
type file struct {
	vfs.File
	fs           *FS
	witnessed    bool   // it is a log or a MANIFEST
	written      prefix // kept up if it is witnessed
	ofCompaction bool
	named        bool // its entry in the directory has been synced
}

func (f *file) Write(p []byte) (int, error) {
	if f.ofCompaction && f.fs.closing.Load() {
		return 0, ErrClosing
	}
	if isManifest(f.written.name) && f.fs.Err() == nil { // after a failure the write goes nowhere
		f.fs.adoptOrphans()
	}
	if f.witnessed {
		f.written.length += uint64(len(p))
		f.written.sum = crc32.Update(f.written.sum, castagnoli, p)
	}
	f.fs.change(func() error {
		_, err := f.File.Write(p)
		return err
	})
	return len(p), nil
}

// adoptOrphans comes before a write to a MANIFEST, which may name any of them.
func (fs *FS) adoptOrphans() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.orphans = nil
}

func (f *file) WriteAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }

// Preallocate does nothing. It would take the last room of a disk, and Pebble reuses its logs anyway.
func (f *file) Preallocate(_, _ int64) error { return nil }

func (f *file) Sync() error     { return f.sync(f.File.Sync) }
func (f *file) SyncData() error { return f.sync(f.File.SyncData) }

func (f *file) SyncTo(length int64) (full bool, _ error) {
	f.fs.change(func() (err error) {
		full, err = f.File.SyncTo(length)
		return err
	})
	return full && !f.witnessed, nil // so that Pebble skips no sync that the witness would note
}

func (f *file) sync(sync func() error) error {
	if !f.fs.change(sync) || !f.witnessed {
		return nil
	}
	if !f.named {
		f.named = true
		f.fs.change(func() error { return SyncDirectory(f.fs.FS, f.fs.dir) })
	}
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	f.fs.witness.set(f.written)
	if isManifest(f.written.name) { // a log's is written by Committed
		f.fs.writeWitness(latestCopy)
	}
	return nil
}

func (f *file) Close() error {
	f.fs.Fail(f.File.Close())
	return nil
}

type directory struct {
	vfs.File
	fs *FS
}

func (d *directory) Sync() error {
	d.fs.change(func() error { return syncOpenDirectory(d.File) })
	return nil
}

// SyncDirectory makes the names in a directory durable.
func SyncDirectory(disk vfs.FS, path string) error {
	dir, err := disk.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(syncOpenDirectory(dir), dir.Close())
}

func syncOpenDirectory(dir vfs.File) error {
	err := dir.Sync()
	if errors.Is(err, syscall.EINVAL) { // this file system does not sync directories
		return nil
	}
	return err
}
