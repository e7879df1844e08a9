package store_test

import (
	"bytes"
	"maps"
	"path/filepath"
	"testing"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

func TestACopyAndABackupKeepTheFormatAndUnknownTables(t *testing.T) {
	open := func(dir string) store.Store {
		s := must(disk.Open(dir))
		t.Cleanup(func() { testutil.OK(t, s.Close()) })
		return s
	}
	tables := []storage.Table{storage.Journals, storage.Runs, 'a', 'z', 'Q', '7'}
	src := store.Memory()
	commit(src, storage.Put(metaKey, records.Encode(&storev1.Meta{Format: 2, Id: "source"})))
	for _, table := range tables {
		commit(src, storage.Put(key(table, "name", "id"), []byte{byte(table)}))
	}
	copied := open(t.TempDir())
	testutil.OK(t, store.Copy(ctx, copied, src))
	var backup bytes.Buffer
	testutil.OK(t, disk.Backup(ctx, copied, &backup))
	dir := filepath.Join(t.TempDir(), "restored")
	testutil.OK(t, disk.Restore(dir, &backup))
	for _, s := range []store.Store{copied, open(dir)} {
		testutil.Equal(t, maps.Equal(contents(s, tables...), contents(src, tables...)), true)
		testutil.Equal(t, must(records.DecodeMeta(get(s, metaKey).Value)).GetFormat(), 2)
	}
}

func TestAnUnknownTableOfTheDestinationIsData(t *testing.T) {
	src, dst := filled(1), store.Memory()
	stray := key('z', "later", "id")
	commit(dst, storage.Put(stray, nil))
	testutil.Says(t, store.Copy(ctx, dst, src), "already holds data", "later")
	commit(dst, storage.Put(markerKey, nil)) // now it is what a copy has left
	testutil.OK(t, store.Copy(ctx, dst, src))
	testutil.Equal(t, get(dst, stray).Found, false)
}
