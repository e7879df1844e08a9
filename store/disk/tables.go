package disk

import (
	"bytes"
	"context"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// checkTables refuses a table that is sound, but is not the one that the MANIFEST means, as when files of two copies
// of a store have been mixed. Pebble compares only their sizes, and would read its records as missing.
func (db *database) checkTables(path string, options *pebble.Options) error {
	levels, err := db.SSTables()
	if err != nil {
		return explain(err)
	}
	options = options.Clone()
	options.EnsureDefaults()
	for _, tables := range levels {
		for _, table := range tables {
			name := fmt.Sprintf("%s.sst", table.BackingSSTNum)
			if db.hasOtherBounds(db.fs.PathJoin(path, name), options.MakeReaderOptions(), table.TableInfo) {
				return storage.Damaged("%s is not the table that was written under that name", name)
			}
		}
	}
	return nil
}

// hasOtherBounds reports false for a table that cannot be read, which fails only the calls that need it.
func (db *database) hasOtherBounds(path string, options sstable.ReaderOptions, want pebble.TableInfo) bool {
	file, err := db.fs.Open(path)
	if err != nil {
		return false
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		_ = file.Close()
		return false
	}
	reader, err := sstable.NewReader(context.Background(), readable, options)
	if err != nil {
		_ = readable.Close()
		return false
	}
	defer func() { _ = reader.Close() }()
	keys, err := reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return false
	}
	defer func() { _ = keys.Close() }()
	first := keys.First()
	if first != nil && !isSameKey(first.K, want.Smallest) {
		return true
	}
	last := keys.Last()
	return last != nil && !isSameKey(last.K, want.Largest)
}

// isSameKey includes their sequence numbers.
func isSameKey(a, b pebble.InternalKey) bool {
	return a.Trailer == b.Trailer && bytes.Equal(a.UserKey, b.UserKey)
}
