package embedded

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/uuid"
)

// dataDir is a server's hold on its directory, through the file that keeps its name. JetStream knows a
// server by its name, so that must go with the data, whatever the host or the path is called next time.
type dataDir struct {
	serverName string
	file       *os.File
	released   sync.Once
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
	d := &dataDir{serverName: strings.TrimSpace(string(name)), file: file}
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
		unlock(d.file)
		err = d.file.Close()
	})
	return err
}
