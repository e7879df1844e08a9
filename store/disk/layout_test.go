package disk_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"go.etcd.io/bbolt"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storagetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

// The files in testdata are layouts 1 and 2, and must never change: stores and backups that exist are in that form.
// The tests of a TTL run in a bubble, whose clock begins in 2000.

var (
	goldenPlain    = storage.Key{Partition: storage.Partition{Table: storage.Entities, Name: "lot", Shard: 258}, ID: "7"}
	goldenExpiring = storage.Key{Partition: storage.Partition{Table: storage.Receipts, Name: "\x00"}, ID: "a\x00\xff", Item: "\x00b"}
)

func TestLayoutIsPinned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, dir)
		commit(t, s, storage.Put(goldenPlain, []byte("state")))
		commit(t, s, storage.Write{Key: goldenExpiring, TTL: time.Hour})
		testutil.Are(t, backUp(t, s), testutil.Must(os.ReadFile("testdata/layout1.backup"))...)
		testutil.OK(t, s.Close())

		db := testutil.Must(pebble.Open(filepath.Join(dir, "store.data"), &pebble.Options{ReadOnly: true, Logger: testLogger{t}}))
		var dump strings.Builder
		fmt.Fprintf(&dump, "format %d\n", db.FormatMajorVersion())
		it := testutil.Must(db.NewIter(nil))
		for it.First(); it.Valid(); it.Next() {
			fmt.Fprintf(&dump, "[%x] [%x]\n", it.Key(), it.Value())
		}
		testutil.OK(t, errors.Join(it.Close(), db.Close()))
		testutil.Equal(t, dump.String(), golden("layout2.txt"))
	})
}

type testLogger struct{ *testing.T }

func (l testLogger) Infof(format string, args ...any) { l.Logf(format, args...) }

func golden(name string) string {
	return strings.ReplaceAll(string(testutil.Must(os.ReadFile(filepath.Join("testdata", name)))), "\r", "")
}

func TestStoreOfLayout2Opens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		testutil.OK(t, os.CopyFS(dir, os.DirFS("testdata/layout2")))
		isGolden(t, open(t, dir))
	})
}

func TestStoreOfLayout1Opens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		withBolt(t, dir, func(tx *bbolt.Tx) error {
			var bucket *bbolt.Bucket
			for line := range strings.Lines(golden("layout1.txt")) {
				fields := strings.Fields(strings.NewReplacer(",", "", "[", "x", "]", "").Replace(line))
				if fields[0] == "bucket" {
					bucket = testutil.Must(tx.CreateBucket([]byte(fields[1])))
					testutil.OK(t, bucket.SetSequence(testutil.Must(strconv.ParseUint(fields[3], 10, 64))))
				} else {
					testutil.OK(t, bucket.Put(testutil.Must(hex.DecodeString(fields[0][1:])), testutil.Must(hex.DecodeString(fields[1][1:]))))
				}
			}
			return nil
		})
		isGolden(t, open(t, dir))
	})
}

func TestBackupOfLayout1Restores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		testutil.OK(t, disk.Restore(dir, bytes.NewReader(testutil.Must(os.ReadFile("testdata/layout1.backup")))))
		isGolden(t, open(t, dir))
	})
}

func isGolden(t *testing.T, s store.Store) {
	testutil.Equal(t, string(testutil.Must(get(s, goldenPlain)).Value), "state")
	testutil.Equal(t, testutil.Must(get(s, goldenPlain)).Version, 1)
	testutil.Equal(t, testutil.Must(get(s, goldenExpiring)).TTL, time.Hour)
	testutil.Equal(t, commit(t, s, puts(0, 1)...), 3)
	time.Sleep(time.Hour)
	testutil.Equal(t, testutil.Must(s.Backend().Sweep(ctx)) < 0, true)
	testutil.Equal(t, testutil.Must(get(s, goldenExpiring)).Found, false)
}

// The directory is as a kill leaves it: some of its records are in a table, and the rest only in the log.
func TestStoreOfFormat2Opens(t *testing.T) {
	dir := t.TempDir()
	testutil.OK(t, os.CopyFS(dir, os.DirFS("testdata/format2")))
	storagetest.HoldsFormat2(t, open(t, dir).Backend())
}

func TestBackupOfFormat2IsPinnedAndRestores(t *testing.T) {
	backup := testutil.Must(os.ReadFile("testdata/format2.backup"))
	storagetest.HoldsFormat2(t, restored(t, backup).Backend())

	s := open(t, t.TempDir())
	commit(t, s, storagetest.Format2()...)
	testutil.Are(t, backUp(t, s), backup...)
}

func TestTheFileThatGivesTheLayoutIsPinned(t *testing.T) {
	dir := t.TempDir()
	testutil.OK(t, open(t, dir).Close())
	testutil.Equal(t, bytes.Equal(testutil.Must(os.ReadFile(fileIn(dir))), testutil.Must(os.ReadFile("testdata/format2/store.db"))), true)
}
