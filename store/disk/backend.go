package disk

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.etcd.io/bbolt"

	"github.com/vertigo/vertigo/internal/store/storage"
)

var errClosed = errors.New("the store is closed")

// backend is the storage.Backend. It replaces a file that is in doubt by opening it again, which settles the doubt
// one way or the other. Until that works every call fails, and each tries it anew.
type backend struct {
	dir     *directory
	reserve int64

	writing sync.Mutex  // taken before mu
	closing atomic.Bool // so that a backup gives way to Close

	mu     sync.RWMutex // every call shares it; reopening and Close have it alone
	file   *file        // nil once closed, or if it could not be reopened
	closed bool
}

func (b *backend) Traits() storage.Traits { return storage.Traits{Name: "disk", Exclusive: true} }

// acquire returns the file. Unless it fails, the caller must RUnlock mu.
func (b *backend) acquire() (*file, error) {
	for {
		b.mu.RLock()
		if b.usable() {
			return b.file, nil
		}
		b.mu.RUnlock()
		if err := b.reopen(); err != nil {
			return nil, err
		}
	}
}

func (b *backend) usable() bool { return b.file != nil && b.file.doubt.Load() == nil }

func (b *backend) reopen() (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed:
		return errClosed
	case b.usable():
		return nil
	}
	if err = b.closeFile(); err == nil {
		b.file, err = openFile(b.dir.file(storeFile), b.reserve, true)
	}
	if err != nil {
		return fmt.Errorf("reopening the store after a failed commit: %w", err)
	}
	return nil
}

func (b *backend) view(fn func(*bbolt.Tx) error) error {
	f, err := b.acquire()
	if err != nil {
		return err
	}
	defer b.mu.RUnlock()
	return f.view(fn)
}

func (b *backend) update(fn func(*bbolt.Tx) error) error {
	b.writing.Lock()
	defer b.writing.Unlock()
	f, err := b.acquire()
	if err != nil {
		return fmt.Errorf("%w: %w", storage.ErrRefused, err)
	}
	defer b.mu.RUnlock()
	return f.update(fn)
}

func (b *backend) Close() error {
	b.closing.Store(true)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil
	}
	b.closed = true
	return errors.Join(b.closeFile(), b.dir.unlock())
}

func (b *backend) closeFile() error {
	f := b.file
	b.file = nil
	if f == nil {
		return nil
	}
	return f.close()
}
