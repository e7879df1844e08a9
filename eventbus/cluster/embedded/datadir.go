package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/uuid"
)

// dataDir is a server's hold on its directory, through the file that keeps its name. JetStream knows a
// server by its name, so that must go with the data, whatever the host or the path is called next time.
type dataDir struct {
	path       string
	serverName string
	file       *os.File
	released   sync.Once

	probing sync.Mutex // guards the file that probe writes, and gone
	gone    bool
}

func claim(dir string) (*dataDir, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, "server-name"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if !tryLock(file) {
		return nil, errors.Join(fmt.Errorf("another server is using the directory %s", dir), file.Close())
	}
	name, err := io.ReadAll(file)
	d := &dataDir{serverName: strings.TrimSpace(string(name)), file: file, path: dir}
	if err == nil && d.serverName == "" {
		d.serverName = "vertigo-" + uuid.NewString()
		_, err = fmt.Fprintln(file, d.serverName)
		err = errors.Join(err, file.Sync())
	}
	if err != nil {
		return nil, errors.Join(err, d.release())
	}
	return d, nil
}

func (d *dataDir) release() (err error) {
	d.released.Do(func() {
		d.probing.Lock()
		defer d.probing.Unlock()
		d.gone = true
		unlock(d.file)
		err = d.file.Close()
	})
	return err
}

// probe returns why the directory does not take so many bytes, or nil. They are random, since a file system may compress.
func (d *dataDir) probe(size int64) error {
	d.probing.Lock()
	defer d.probing.Unlock()
	if d.gone {
		return os.ErrClosed
	}
	path := filepath.Join(d.path, "probe")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, size)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close(), os.Remove(path))
}

// staged returns the size of the batches that a lone server has not finished. A start writes the rest of one that
// it had begun to apply, and then removes them all, even if that write has failed.
func (d *dataDir) staged() (size int64) {
	dir := os.DirFS(d.path)
	blocks, _ := fs.Glob(dir, "jetstream/*/streams/*/batches/*/msgs/*") // the pattern is well formed
	for _, block := range blocks {
		info, err := fs.Stat(dir, block)
		if err == nil {
			size += info.Size()
		}
	}
	return size
}
