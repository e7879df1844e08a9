package disk

import (
	"cmp"
	"encoding/binary"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/vertigo/vertigo/internal/store/guardfs"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// spareRoom is what a disk must have free, beyond what the logs hold, for a store to become writable again.
const spareRoom = 256 << 10

// engine is one opening of the store, which serves until its file system fails. It has one writer at a time.
//
// Pebble shows a batch to readers before it has synced it. So reads use a view, which is taken after each commit.
type engine struct {
	db       *database
	readOnly error // why, or nil if it is writable
	gaps     *gaps

	mu      sync.Mutex
	current view // replaced by the writer under mu, who may read it without
}

// view is the store as it was after a commit that is durable.
type view struct {
	snapshot *pebble.Snapshot
	version  uint64
	gaps     *gaps
	since    *additions    // the commit's own, which lead to those of all that follow
	users    *atomic.Int32 // of the snapshot, each with a copy of the view
}

// history is what this process knows of the store from earlier engines.
type history struct {
	failed  bool   // one has
	durable uint64 // the last version that one has shown to readers
}

// openEngine first opens the store read-only, in which Pebble deletes nothing, and refuses one that falls short of
// its witness. It stays read-only if the disk takes no writes.
func openEngine(dir *directory, sizes sizes, past history) (*engine, error) {
	e, err := openChecked(dir, sizes, reading)
	if err != nil {
		return nil, err
	}
	if past.failed {
		e.readOnly = e.probe()
	}
	if e.readOnly == nil {
		err := e.close()
		if err != nil {
			return nil, err
		}
		writable, cause := openChecked(dir, sizes, writing)
		if cause == nil || errors.Is(cause, storage.ErrDamaged) {
			return writable, cause
		}
		e, err = openChecked(dir, sizes, reading)
		if err != nil {
			return nil, err
		}
		e.readOnly = cause
	}
	if e.current.version > max(e.db.fs.LastCommit(), past.durable) {
		err := e.db.fs.SyncLogs(past.failed)
		if err != nil {
			return nil, errors.Join(err, e.close())
		}
	}
	slog.Warn("the disk store is read-only until its disk takes writes again", "dir", dir.path, "error", e.readOnly.Error())
	return e, nil
}

func openChecked(dir *directory, sizes sizes, mode mode) (*engine, error) {
	path := dir.file(dataDirectory)
	fs, err := guardfs.Open(dir.fs, path)
	if err != nil {
		return nil, err
	}
	db, err := openDatabase(fs, path, sizes, mode)
	if err != nil {
		return nil, err
	}
	version, err := readVersion(db)
	if err == nil && version < fs.LastCommit() {
		err = storage.Damaged("it has commits up to %d, and had them up to %d", version, fs.LastCommit())
	}
	if err != nil {
		return nil, cmp.Or(db.close(), err)
	}
	if mode == writing { // Pebble has flushed what it found in the logs
		fs.Committed(version)
	}
	e := &engine{db: db, gaps: newGaps()}
	e.publish(version, &additions{})
	return e, nil
}

func readVersion(db *database) (uint64, error) {
	encoded, closer, err := db.Get([]byte(versionKey))
	if err != nil {
		return 0, explain(err)
	}
	defer func() { _ = closer.Close() }()
	if len(encoded) != 8 {
		return 0, storage.Damaged("the version of its last commit has %d bytes", len(encoded))
	}
	return binary.BigEndian.Uint64(encoded), nil
}

func setVersion(batch *pebble.Batch, version uint64) {
	op := batch.SetDeferred(len(versionKey), 8)
	copy(op.Key, versionKey)
	binary.BigEndian.PutUint64(op.Value, version)
}

// probe returns why opening for writing, which turns the logs into tables, is not worth a try.
func (e *engine) probe() error { return e.db.fs.Probe(e.db.Metrics().WAL.Size + spareRoom) }

func (e *engine) failed() bool { return e.db.fs.Err() != nil }

// publish is called while no batch is being applied.
func (e *engine) publish(version uint64, added *additions) {
	v := view{snapshot: e.db.NewSnapshot(), version: version, gaps: e.gaps, since: added, users: new(atomic.Int32)}
	v.users.Store(1)
	e.mu.Lock()
	old := e.current
	e.current = v
	e.mu.Unlock()
	if old.snapshot != nil {
		old.release()
	}
}

// acquire returns the latest view, which the caller releases.
func (e *engine) acquire() *view {
	e.mu.Lock()
	defer e.mu.Unlock()
	v := e.current
	v.users.Add(1)
	return &v
}

func (v *view) release() {
	if v.users.Add(-1) == 0 {
		_ = v.snapshot.Close() // it never fails
	}
}

// close is called once no view is in use. It returns no failure of the file system: every commit is durable already.
func (e *engine) close() error {
	e.current.release()
	err := e.db.close()
	if e.failed() {
		return nil
	}
	return err
}
