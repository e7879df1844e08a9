package disk

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/store/storage"
)

var errClosed = errors.New("the store is closed")

// backend is the storage.Backend. It replaces an engine that has failed by opening the store again, which settles any
// doubt about the last commit. Until that works every call fails, and each tries it anew.
type backend struct {
	dir   *directory
	sizes sizes

	writing sync.Mutex  // taken before mu
	closing atomic.Bool // so that a backup gives way to Close

	mu     sync.RWMutex // every call shares it; reopening and Close have it alone
	engine *engine      // nil once closed, or if it could not be reopened
	past   history
	closed bool
}

func (b *backend) Traits() storage.Traits { return storage.Traits{Name: "disk", Exclusive: true} }

// acquire returns the engine, which may fail at any time. Unless it returns an error, the caller must RUnlock mu.
func (b *backend) acquire() (*engine, error) {
	b.mu.RLock()
	e := b.engine
	if e != nil && !e.failed() {
		return e, nil
	}
	b.mu.RUnlock()
	return b.replace(e)
}

// replace is acquire for a caller who has found an engine, or none, of no use.
func (b *backend) replace(old *engine) (*engine, error) {
	for {
		err := b.reopen(old)
		if err != nil {
			return nil, err
		}
		b.mu.RLock()
		if b.engine != nil {
			return b.engine, nil
		}
		b.mu.RUnlock()
		old = nil
	}
}

func (b *backend) reopen(old *engine) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return errClosed
	}
	if b.engine != nil && b.engine != old {
		return nil
	}
	err := b.closeEngine()
	if err == nil {
		b.engine, err = openEngine(b.dir, b.sizes, b.past)
	}
	if err != nil {
		return fmt.Errorf("reopening the store after a failed write: %w", err)
	}
	return nil
}

// readAttempts bounds the engines that may fail under one read.
const readAttempts = 3

// read calls fn with the latest view. It calls it again if the engine has failed meanwhile, since Pebble may then look
// for tables that never reached the disk, and that is no damage.
func (b *backend) read(fn func(*view) error) (failure error) {
	for range readAttempts {
		e, err := b.acquire()
		if err != nil {
			return err
		}
		v := e.acquire()
		err = fn(v)
		v.release()
		failure = e.db.fs.Err()
		b.mu.RUnlock()
		if err == nil || failure == nil {
			return err
		}
	}
	return failure
}

// acquireWritable is acquire for the holder of writing. It tries to make a read-only store writable.
func (b *backend) acquireWritable() (*engine, error) {
	e, err := b.acquire()
	if err != nil || e.readOnly == nil {
		return e, err
	}
	err = e.probe()
	b.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	e, err = b.replace(e)
	if err != nil || e.readOnly == nil {
		return e, err
	}
	b.mu.RUnlock()
	return nil, e.readOnly
}

// update commits what fill puts in a change, and returns its version.
func (b *backend) update(fill func(*change) error) (uint64, error) {
	b.writing.Lock()
	defer b.writing.Unlock()
	e, err := b.acquireWritable()
	if err != nil {
		return 0, refused(err)
	}
	c := e.newChange()
	err = c.prepare(fill)
	if err != nil {
		c.close()
		b.mu.RUnlock()
		return 0, refused(err)
	}
	err = c.commit()
	c.close()
	b.mu.RUnlock()
	if err != nil {
		return b.settle(c.version, err)
	}
	return c.version, nil
}

// settle finds out what has become of a commit during which the disk failed.
func (b *backend) settle(version uint64, cause error) (uint64, error) {
	var stands bool
	err := b.read(func(v *view) error {
		stands = v.version == version
		return nil
	})
	switch {
	case err != nil:
		return 0, fmt.Errorf("the commit may not have reached the disk: %w; %w", cause, err)
	case !stands:
		return 0, refused(cause)
	}
	return version, nil
}

func refused(cause error) error {
	if errors.Is(cause, storage.ErrConflict) {
		return cause
	}
	return fmt.Errorf("%w: %w", storage.ErrRefused, cause)
}

func (b *backend) Close() error {
	b.closing.Store(true)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil
	}
	b.closed = true
	if b.engine != nil && b.engine.readOnly == nil {
		_ = b.engine.db.Flush() // it only spares the next Open the logs
	}
	return errors.Join(b.closeEngine(), b.dir.unlock())
}

func (b *backend) closeEngine() error {
	e := b.engine
	b.engine = nil
	if e == nil {
		return nil
	}
	b.past = history{failed: true, durable: e.current.version}
	return e.close()
}
