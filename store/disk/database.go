package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"

	"github.com/vertigo/vertigo/internal/store/guardfs"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// pebbleFormat is part of the layout. It is the first in which a table's footer has a checksum.
const pebbleFormat = pebble.FormatTableFormatV6

// sizes are in bytes. Tests make them small, so that a short run has flushes and compactions.
type sizes struct {
	memtable uint64 // there are two while one is flushed
	cache    int64  // Pebble takes the memtables out of this
	manifest int64  // Open reads all of it
}

var standardSizes = sizes{memtable: 16 << 20, cache: 64 << 20, manifest: 1 << 20}

type mode int

const (
	reading mode = iota
	writing
	loading // a new store, with no log
)

// database is one opening of Pebble, on a guarded file system. It neither prints nor ends the process.
type database struct {
	*pebble.DB
	fs         *guardfs.FS
	background *background
}

// openDatabase closes fs if it fails to open for writing.
func openDatabase(fs *guardfs.FS, path string, sizes sizes, mode mode) (*database, error) {
	db := &database{fs: fs, background: newBackground(fs, path)}
	options := &pebble.Options{
		FS:                 fs,
		Logger:             quietLogger{fs},
		EventListener:      db.background.listener(),
		FormatMajorVersion: pebbleFormat,
		ReadOnly:           mode == reading,
		DisableWAL:         mode == loading,
		ErrorIfNotExists:   mode != loading,

		CacheSize:           sizes.cache,
		MemTableSize:        sizes.memtable,
		MaxManifestFileSize: sizes.manifest,
		// Compactions begin at half so many overlapping tables. Each rewrites a whole level, since keys are scattered.
		L0CompactionThreshold: maxOverlap / 2,
		// Pebble would wait for ever for a compaction that damage stops. keepPace waits instead.
		L0StopWritesThreshold: math.MaxInt32,
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // the other levels follow
	options.Experimental.CompactionScheduler = db.background
	if mode != reading {
		fs.BeginWriting()
	}
	err := db.open(path, options)
	if err != nil {
		err = cmp.Or(fs.Err(), explain(err))
		fs.Close()
		return nil, err
	}
	if fs.Err() != nil {
		return nil, db.close()
	}
	if mode == reading {
		err = db.checkTables(path, options)
	}
	if err != nil {
		return nil, cmp.Or(db.close(), err)
	}
	return db, nil
}

// open survives a panic, with which Pebble meets some files that it cannot parse.
func (db *database) open(path string, options *pebble.Options) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	db.DB, err = pebble.Open(path, options)
	return err
}

// apply writes a batch. If it fails, the batch may be on the disk or not, and the database is of no further use.
func (db *database) apply(batch *pebble.Batch, options *pebble.WriteOptions) error {
	db.fs.Fail(db.Apply(batch, options))
	return db.fs.Err()
}

// maxOverlap is how many flushed tables a read may have to look through before writes wait for compactions.
const maxOverlap = 16

// keepPace comes before each write, from one goroutine at a time. It fails if compactions are far behind and cannot
// catch up.
func (db *database) keepPace() error {
	if !db.background.flushed.Swap(false) {
		return nil
	}
	db.background.resume()
	for db.fs.Err() == nil && db.Metrics().Levels[0].Sublevels >= maxOverlap {
		ran, err := db.background.awaitCompaction()
		if err != nil {
			db.background.flushed.Store(true)
			return fmt.Errorf("the store's files cannot be compacted: %w", cmp.Or(db.fs.Err(), explain(err)))
		}
		if !ran {
			break
		}
	}
	return db.fs.Err()
}

// close returns the failure of the file system, if it has had one.
func (db *database) close() error {
	db.background.stop()
	err := db.Close()
	db.fs.Close()
	return cmp.Or(db.fs.Err(), err)
}

// explain takes any error of Pebble's for damage, unless the system gave it and so a retry may not.
func explain(err error) error {
	_, fromSystem := errors.AsType[syscall.Errno](err)
	if err == nil || fromSystem && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	cause, _, _ := strings.Cut(err.Error(), "\n") // the rest is Pebble's own
	return storage.Damaged("%s", cause)
}

// quietLogger drops Pebble's remarks. Its errors come as events too.
type quietLogger struct{ fs *guardfs.FS }

func (quietLogger) Infof(string, ...any)  {}
func (quietLogger) Errorf(string, ...any) {}

// Fatalf keeps whatever Pebble does next from the disk.
func (l quietLogger) Fatalf(format string, args ...any) { l.fs.Fail(fmt.Errorf(format, args...)) }
