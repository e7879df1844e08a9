package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/vertigo/vertigo/internal/store/boltfile"
	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// boltTables are the tables of layout 1, each of which has a bucket. It has two more: its own, and the index of TTLs.
	boltTables = "bcdeiklmrsvw"
	// progressInterval is the time between two reports of a migration.
	progressInterval = 5 * time.Second
)

// readStoreFile calls use with store.db and its layout, and closes the file.
func readStoreFile(dir *directory, use func(file *boltfile.File, layout uint32) error) error {
	raw, err := dir.fs.Open(dir.file(storeFile))
	if err != nil {
		return err
	}
	defer func() { _ = raw.Close() }()
	info, err := raw.Stat()
	if err != nil {
		return err
	}
	file, err := boltfile.Open(raw, info.Size())
	if err != nil {
		return fmt.Errorf("%s: %w", storeFile, err)
	}
	layout, err := layoutOf(file)
	if err != nil {
		return fmt.Errorf("%s: %w", storeFile, err)
	}
	return use(file, layout)
}

func layoutOf(file *boltfile.File) (uint32, error) {
	own, ok := file.Buckets[storeBucket]
	if !ok {
		return 0, fmt.Errorf("%w, but another program's bbolt file or a damaged one", boltfile.ErrForeign)
	}
	var encoded []byte
	err := file.ForEach(own, func(key, value []byte) error {
		if string(key) == layoutKey {
			encoded = bytes.Clone(value)
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return decodeLayout(encoded, pebbleLayout)
}

// migrateIfOld never writes to the old file, which is the store until build renames the new one over it.
func migrateIfOld(dir *directory, sizes sizes) error {
	isOld := false
	err := readStoreFile(dir, func(file *boltfile.File, layout uint32) error {
		isOld = layout == boltLayout
		if isOld {
			return checkBuckets(file)
		}
		return nil
	})
	if err != nil || !isOld {
		return err
	}
	m := &migration{log: slog.With("dir", dir.path), reported: time.Now()}
	m.log.Info("migrating the disk store to a new layout")
	err = build(dir, sizes, migratingFile, func(l *loader) error {
		err := readStoreFile(dir, func(file *boltfile.File, _ uint32) error { return m.copy(l, file) })
		if err != nil {
			return err
		}
		return keepOldFile(dir)
	})
	if err != nil {
		return fmt.Errorf("migrating it from layout %d: %w", boltLayout, err)
	}
	m.log.Info("the disk store is migrated; its old file is kept as the way back, and can be deleted",
		"records", m.records, "file", dir.file(oldFile))
	return nil
}

func checkBuckets(file *boltfile.File) error {
	for _, table := range boltTables {
		_, ok := file.Buckets[string(table)]
		if !ok {
			return storage.Damaged("%s lacks the bucket %q", storeFile, string(table))
		}
	}
	return nil
}

func keepOldFile(dir *directory) error {
	err := dir.fs.Remove(dir.file(oldFile)) // that of an attempt that was killed
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return vfs.LinkOrCopy(dir.fs, dir.file(storeFile), dir.file(oldFile))
}

type migration struct {
	log      *slog.Logger
	records  int
	reported time.Time
}

// copy leaves out the index of TTLs, which has no checksums. The loader makes it anew.
func (m *migration) copy(l *loader, file *boltfile.File) error {
	l.version = file.Buckets[storeBucket].Sequence
	var key []byte
	for _, name := range slices.Sorted(maps.Keys(file.Buckets)) {
		if len(name) != 1 || name[0] == noTable {
			continue
		}
		err := file.ForEach(file.Buckets[name], func(rest, record []byte) error {
			m.count(file)
			key = append(append(key[:0], name...), rest...)
			err := stored(record).check(key)
			if err != nil {
				return err
			}
			return l.add(key, record)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) count(file *boltfile.File) {
	m.records++
	if time.Since(m.reported) >= progressInterval {
		m.reported = time.Now()
		m.log.Info("still migrating the disk store", "records", m.records, "percent", file.PercentRead())
	}
}
