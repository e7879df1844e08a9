package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/vertigo/vertigo/internal/store/boltfile"
	"github.com/vertigo/vertigo/internal/store/guardfs"
)

// build makes a store with the records that populate adds, in steps that a kill or a power cut cannot harm.
//
// It first writes the new store.db under the name of a draft. While that is there, the data directory is incomplete
// and may be thrown away. It ends by renaming the draft, which is the moment at which the store comes to be.
func build(dir *directory, sizes sizes, draft string, populate func(*loader) error) error {
	names, err := dir.list()
	if err != nil {
		return err
	}
	if names.has(dataDirectory) && !slices.ContainsFunc(draftFiles, names.has) {
		return fmt.Errorf("%s may have records, but %s is missing or of an older layout: put the right one back, or move %[1]s away",
			dataDirectory, storeFile)
	}
	err = buildDraft(dir, sizes, draft, populate)
	if err != nil {
		if removeData(dir) == nil {
			dir.removeTemporary()
		}
		return err
	}
	err = dir.fs.Rename(dir.file(draft), dir.file(storeFile))
	if err != nil {
		return err
	}
	dir.removeTemporary() // another's draft, which was killed
	return dir.sync()
}

func buildDraft(dir *directory, sizes sizes, draft string, populate func(*loader) error) error {
	err := removeData(dir)
	if err != nil {
		return err
	}
	err = writeMarker(dir, draft)
	if err != nil {
		return err
	}
	err = dir.fs.MkdirAll(dir.file(dataDirectory), 0o700)
	if err != nil {
		return err
	}
	err = load(dir, sizes, populate)
	if err != nil {
		return err
	}
	return errors.Join(dir.sync(), dir.syncParents())
}

func removeData(dir *directory) error {
	err := dir.fs.RemoveAll(dir.file(dataDirectory))
	if err != nil {
		return err
	}
	return dir.sync()
}

// writeMarker writes a bbolt file that has only the layout. A program of layout 1 reads that, and asks for an upgrade.
func writeMarker(dir *directory, name string) error {
	f, err := dir.fs.Create(dir.file(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = f.Write(boltfile.Marker(storeBucket, layoutKey, binary.BigEndian.AppendUint32(nil, pebbleLayout)))
	return errors.Join(err, f.Sync(), f.Close(), dir.sync())
}

// loader adds records to a store that is being built, and holds a part of a memtable of them at a time.
type loader struct {
	db        *database
	batch     *pebble.Batch
	batchSize int
	version   uint64 // of the last commit
	entry     []byte
}

func load(dir *directory, sizes sizes, populate func(*loader) error) error {
	fs := guardfs.New(dir.fs, dir.file(dataDirectory))
	db, err := openDatabase(fs, dir.file(dataDirectory), sizes, loading)
	if err != nil {
		return err
	}
	l := &loader{db: db, batch: db.NewBatch(), batchSize: int(sizes.memtable / 16)}
	err = populate(l)
	if err == nil {
		err = l.finish()
	}
	return errors.Join(err, l.batch.Close(), db.close())
}

// add takes a record that has been checked.
func (l *loader) add(key []byte, record stored) error {
	l.version = max(l.version, record.version())
	_ = l.batch.Set(key, record, nil) // only an indexed batch can fail
	if record.expires() != 0 {
		l.entry = appendExpiry(l.entry[:0], record.expires(), key)
		_ = l.batch.Set(l.entry, nil, nil)
	}
	if l.batch.Len() < l.batchSize {
		return nil
	}
	return l.write()
}

func (l *loader) write() error {
	err := l.db.keepPace()
	if err != nil {
		return err
	}
	err = l.db.apply(l.batch, pebble.NoSync)
	l.batch.Reset()
	return err
}

func (l *loader) finish() error {
	setVersion(l.batch, l.version)
	err := l.write()
	if err != nil {
		return err
	}
	err = l.db.Flush()
	l.db.fs.Committed(l.version)
	return err
}
