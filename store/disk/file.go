package disk

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// file is one opening of the bbolt file, whose reads see only what is durable.
//
// A commit writes its pages, syncs, writes a meta page, and syncs again. bbolt shows it to readers before that last
// sync, and goes on showing it if the sync fails. So a reader who has begun on a transaction later than durable waits
// for that to end; and once one has failed so late, the file is in doubt and serves no more.
type file struct {
	db      *bbolt.DB
	durable atomic.Int64          // the last transaction that is known to be; written under mu
	doubt   atomic.Pointer[error] // set once, under mu
	mu      sync.Mutex
	settled sync.Cond // on mu: durable or doubt has changed

	beginning sync.Mutex
	stuck     error // under beginning: bbolt has panicked with its own locks held, and cannot be called again
}

func boltOptions() *bbolt.Options {
	return &bbolt.Options{
		Timeout:  1, // zero would wait for the lock for ever
		PageSize: pageSize,
		// The list is written with each commit, or Open would have to read every page. As an array it needs no
		// sorting for that, and hands out pages in order.
		FreelistType: bbolt.FreelistArrayType,
		// The writes themselves extend the file, and fdatasync covers its size. Growing it ahead would take a third
		// sync, hide the cause of a failure, and fail while there is still room.
		NoGrowSync:   true,
		NoStatistics: true,
	}
}

// openFile checks the file, and makes what it shows durable. It changes nothing in one that it refuses.
func openFile(path string, reserve int64, afterFailure bool) (_ *file, err error) {
	raw, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = raw.Close() }() // what it writes has been synced by then
	if err := checkPages(raw); err != nil {
		return nil, err
	}
	f := new(file)
	f.settled.L = &f.mu
	if f.db, err = openBolt(raw, reserve); err != nil {
		return nil, err
	}
	err = f.transact(false, func(tx *bbolt.Tx) error {
		f.durable.Store(int64(tx.ID()))
		return checkLayout(tx)
	})
	if err == nil {
		err = syncMeta(raw, afterFailure)
	}
	if err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func openBolt(raw *os.File, reserve int64) (*bbolt.DB, error) {
	info, err := raw.Stat()
	if err != nil {
		return nil, err
	}
	options := boltOptions()
	if reserve > 0 {
		options.InitialMmapSize = int(min(info.Size()+reserve, math.MaxInt))
	}
	db, err := bbolt.Open(raw.Name(), 0o600, options)
	switch {
	case errors.Is(err, syscall.ENOMEM) && reserve > 0: // the process's address space is limited
		return openBolt(raw, 0)
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errInUse
	}
	return db, err
}

// syncMeta makes the last commit durable, whose writer may have been killed before its second sync, or seen that fail.
// The meta pages are written again first, because a kernel may count a page as clean once its write has failed. A full
// disk may refuse even that, which stops only a caller who knows of such a failure.
func syncMeta(raw *os.File, afterFailure bool) error {
	var page [metaSize]byte
	for _, offset := range []int64{0, pageSize} {
		if _, err := raw.ReadAt(page[:], offset); err != nil {
			return err
		}
		if _, err := raw.WriteAt(page[:], offset); err != nil && (afterFailure || !isFull(err)) {
			return err
		}
	}
	return raw.Sync()
}

// guard turns into an error what a damaged page does to bbolt: a panic, or a fault in the mapped file.
func guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("a page cannot be read: %v", cause)
		}
	}()
	return fn()
}

func (f *file) begin(writable bool) (tx *bbolt.Tx, err error) {
	f.beginning.Lock()
	defer f.beginning.Unlock()
	if f.stuck == nil {
		f.stuck = guard(func() error {
			tx, err = f.db.Begin(writable)
			return nil
		})
	}
	if f.stuck != nil {
		return nil, f.stuck
	}
	return tx, err
}

// transact rolls back whatever fn has not committed.
func (f *file) transact(writable bool, fn func(*bbolt.Tx) error) error {
	tx, err := f.begin(writable)
	if err != nil {
		return err
	}
	defer func() { _ = guard(tx.Rollback) }()
	return guard(func() error { return fn(tx) })
}

func (f *file) view(fn func(*bbolt.Tx) error) error {
	return f.transact(false, func(tx *bbolt.Tx) error {
		if id := int64(tx.ID()); id > f.durable.Load() {
			if err := f.awaitDurable(id); err != nil {
				return err
			}
		}
		return fn(tx)
	})
}

// awaitDurable may keep its transaction open: the commit that it waits for is past the point where it could remap.
func (f *file) awaitDurable(id int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for id > f.durable.Load() {
		if doubt := f.doubt.Load(); doubt != nil {
			return *doubt
		}
		f.settled.Wait()
	}
	return nil
}

// update commits what fn writes. It has one caller at a time.
func (f *file) update(fn func(*bbolt.Tx) error) error {
	id, tried := f.durable.Load()+1, false
	err := f.transact(true, func(tx *bbolt.Tx) error {
		if err := fn(tx); err != nil {
			return err
		}
		tried = true
		return tx.Commit()
	})
	switch {
	case errors.Is(err, storage.ErrConflict):
		return err
	case err != nil && (!tried || f.showsOnlyDurable()):
		return fmt.Errorf("%w: %w", storage.ErrRefused, err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	defer f.settled.Broadcast()
	if err == nil {
		f.durable.Store(id)
		return nil
	}
	doubt := fmt.Errorf("the last commit may not have reached the disk: %w", err)
	f.doubt.Store(&doubt)
	return doubt
}

// showsOnlyDurable reports whether a commit that failed has left no meta page behind, and bbolt in working order.
func (f *file) showsOnlyDurable() (only bool) {
	return f.transact(false, func(tx *bbolt.Tx) error {
		only = int64(tx.ID()) == f.durable.Load()
		return nil
	}) == nil && only
}

// close is called once no transaction is open.
func (f *file) close() error {
	if f.stuck != nil {
		return f.stuck
	}
	return f.db.Close()
}
