package guardfs

import (
	"crypto/rand"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	probeFile = "PROBE"
	chunkSize = 64 << 10
)

// SyncLogs makes durable what the logs hold beyond the witness: a commit whose writer was killed before its sync,
// or saw that fail. After a failure the bytes must be rewritten, since a kernel may count them as clean.
func (fs *FS) SyncLogs(rewrite bool) error {
	names, err := fs.List(fs.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !isLog(name) {
			continue
		}
		f, err := fs.FS.OpenReadWrite(fs.PathJoin(fs.dir, name), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		if rewrite {
			err = rewriteFrom(f, fs.syncedLength(name))
		}
		err = errors.Join(err, f.Sync(), f.Close())
		if err != nil {
			return err
		}
	}
	return nil
}

func (fs *FS) syncedLength(name string) int64 {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	i := fs.witness.index(name)
	if i < 0 {
		return 0
	}
	return int64(fs.witness.prefixes[i].length)
}

func rewriteFrom(f vfs.File, offset int64) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(f, offset), io.NewSectionReader(f, offset, max(info.Size()-offset, 0)))
	return err
}

// Probe returns what keeps the disk from taking so many bytes, if anything does.
func (fs *FS) Probe(size uint64) error {
	path := fs.PathJoin(fs.dir, probeFile)
	f, err := fs.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	chunk := make([]byte, chunkSize)
	_, _ = rand.Read(chunk) // a file system may compress zeros
	for written := uint64(0); written < size && err == nil; written += chunkSize {
		_, err = f.Write(chunk)
	}
	if err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close(), fs.FS.Remove(path))
}
