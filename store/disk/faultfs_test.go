package disk_test

import (
	"io"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// faultFS is a file system in memory that asks before each change. A write that is to fail is half made.
type faultFS struct {
	*vfs.MemFS
	mu     sync.Mutex // so that the file system is still during before
	before func(op, path string) error
}

func newFaultFS(mem *vfs.MemFS, before func(op, path string) error) *faultFS {
	return &faultFS{MemFS: mem, before: before}
}

func (fs *faultFS) do(op, path string, change func() error) error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	err := fs.before(op, path)
	if err != nil {
		return err
	}
	return change()
}

func (fs *faultFS) open(op, path string, open func() (vfs.File, error)) (vfs.File, error) {
	f := &faultFile{fs: fs, path: path}
	err := fs.do(op, path, func() (err error) {
		f.File, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (fs *faultFS) Create(path string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.open("create", path, func() (vfs.File, error) { return fs.MemFS.Create(path, c) })
}

func (fs *faultFS) OpenReadWrite(path string, c vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	return fs.open("open", path, func() (vfs.File, error) { return fs.MemFS.OpenReadWrite(path, c) })
}

func (fs *faultFS) ReuseForWrite(from, to string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.open("reuse", to, func() (vfs.File, error) { return fs.MemFS.ReuseForWrite(from, to, c) })
}

func (fs *faultFS) OpenDir(path string) (vfs.File, error) {
	dir, err := fs.MemFS.OpenDir(path)
	if err != nil {
		return nil, err
	}
	return &faultFile{File: dir, fs: fs, path: path}, nil
}

func (fs *faultFS) Remove(path string) error {
	return fs.do("remove", path, func() error { return fs.MemFS.Remove(path) })
}

func (fs *faultFS) RemoveAll(path string) error {
	return fs.do("remove", path, func() error { return fs.MemFS.RemoveAll(path) })
}

func (fs *faultFS) Rename(from, to string) error {
	return fs.do("rename", to, func() error { return fs.MemFS.Rename(from, to) })
}

func (fs *faultFS) Link(from, to string) error {
	return fs.do("link", to, func() error { return fs.MemFS.Link(from, to) })
}

type faultFile struct {
	vfs.File
	fs   *faultFS
	path string
}

func (f *faultFile) write(p []byte, write func([]byte) (int, error)) (n int, err error) {
	err = f.fs.do("write", f.path, func() error {
		n, err = write(append([]byte(nil), p...)) // under -race the file system spoils what it is given
		return err
	})
	if err != nil {
		n, _ = write(append([]byte(nil), p[:len(p)/2]...))
	}
	return n, err
}

func (f *faultFile) Write(p []byte) (int, error) { return f.write(p, f.File.Write) }

func (f *faultFile) WriteAt(p []byte, offset int64) (int, error) {
	return f.write(p, func(p []byte) (int, error) { return f.File.WriteAt(p, offset) })
}

func (f *faultFile) Sync() error     { return f.fs.do("sync", f.path, f.File.Sync) }
func (f *faultFile) SyncData() error { return f.Sync() }

// afterPowerCut returns what is left of a file system: what was synced, and a share of the other blocks and names.
func afterPowerCut(fs *vfs.MemFS, percent int, seed uint64) *vfs.MemFS {
	return fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rand.New(rand.NewPCG(seed, 0))})
}

// contents returns every file under a directory, by its path.
func contents(fs vfs.FS, dir string) map[string]string {
	files := map[string]string{}
	for _, name := range testutil.Must(fs.List(dir)) {
		path := fs.PathJoin(dir, name)
		if testutil.Must(fs.Stat(path)).IsDir() {
			for path, content := range contents(fs, path) {
				files[path] = content
			}
			continue
		}
		f := testutil.Must(fs.Open(path))
		files[path] = string(testutil.Must(io.ReadAll(f)))
		_ = f.Close()
	}
	return files
}

// holding returns a file system with those files, all synced.
func holding(t testutil.TB, files map[string]string) *vfs.MemFS {
	fs := vfs.NewCrashableMem()
	for path, content := range files {
		testutil.OK(t, fs.MkdirAll(fs.PathDir(path), 0o700))
		f := testutil.Must(fs.Create(path, vfs.WriteCategoryUnspecified))
		testutil.Must(io.Copy(f, strings.NewReader(content)))
		testutil.OK(t, f.Close())
	}
	return afterPowerCut(fs, 100, 0)
}
