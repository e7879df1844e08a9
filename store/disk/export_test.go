package disk

import (
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/store"
)

// tinySizes make a few dozen commits reuse logs, flush, compact and start new MANIFESTs.
var tinySizes = sizes{memtable: 32 << 10, cache: 1 << 20, manifest: 1}

func rootOf(fs vfs.FS) *directory {
	return &directory{fs: fs, path: "/", unlock: func() error { return nil }}
}

// OpenOn opens a store with tiny memtables in the root of a file system.
func OpenOn(fs vfs.FS) (store.Store, error) {
	b, err := open(rootOf(fs), tinySizes)
	if err != nil {
		return nil, err
	}
	return storage.AsStore(b), nil
}

// RestoreOn is Restore for OpenOn.
func RestoreOn(fs vfs.FS, r io.Reader) error { return restoreInto(rootOf(fs), tinySizes, r) }

// StepsToList returns how many entries, live or not, Pebble passes to list a range up to its limit.
func StepsToList(s store.Store, r storage.Range) (int, error) {
	span := spanOf(r)
	return list(s.Backend().(*backend), span.bounds, func(c *cursor) (int, error) {
		found := span.first(c)
		for count := 1; found && count != r.Limit; count++ {
			found = span.next(c)
		}
		return int(c.it.Stats().InternalStats.PointCount), nil
	})
}
