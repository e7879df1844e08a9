package disk_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/disk"
)

// The files in testdata are layout 1, and must never change: stores and backups that exist are in that form.
// The tests run in a bubble, whose clock begins in 2000.

var (
	goldenPlain    = storage.Key{Partition: storage.Partition{Table: storage.Entities, Name: "lot", Shard: 258}, ID: "7"}
	goldenExpiring = storage.Key{Partition: storage.Partition{Table: storage.Receipts, Name: "\x00"}, ID: "a\x00\xff", Item: "\x00b"}
)

func withBolt(t *testing.T, dir string, fn func(*bbolt.Tx) error) {
	db := testutil.Must(bbolt.Open(fileIn(dir), 0o600, &bbolt.Options{PageSize: 4096}))
	testutil.OK(t, db.Update(fn))
	testutil.OK(t, db.Close())
}

func TestLayoutIsPinned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := open(t, dir)
		commit(t, s, storage.Put(goldenPlain, []byte("state")))
		commit(t, s, storage.Write{Key: goldenExpiring, TTL: time.Hour})
		var backup bytes.Buffer
		testutil.OK(t, disk.Backup(ctx, s, &backup))
		testutil.OK(t, s.Close())

		var dump strings.Builder
		withBolt(t, dir, func(tx *bbolt.Tx) error {
			return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
				fmt.Fprintf(&dump, "bucket %s, sequence %d\n", name, bucket.Sequence())
				return bucket.ForEach(func(key, value []byte) error {
					return testutil.Err(fmt.Fprintf(&dump, "  [%x] [%x]\n", key, value))
				})
			})
		})
		testutil.Equal(t, dump.String(), strings.ReplaceAll(string(testutil.Must(os.ReadFile("testdata/layout1.txt"))), "\r", ""))
		testutil.Are(t, backup.Bytes(), testutil.Must(os.ReadFile("testdata/layout1.backup"))...)
	})
}

func TestBackupOfLayout1Restores(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		testutil.OK(t, disk.Restore(dir, bytes.NewReader(testutil.Must(os.ReadFile("testdata/layout1.backup")))))
		s := open(t, dir)
		testutil.Equal(t, string(testutil.Must(get(s, goldenPlain)).Value), "state")
		testutil.Equal(t, testutil.Must(get(s, goldenPlain)).Version, 1)
		testutil.Equal(t, testutil.Must(get(s, goldenExpiring)).TTL, time.Hour)
		testutil.Equal(t, commit(t, s, puts(0, 1)...), 3)
		time.Sleep(time.Hour)
		testutil.Equal(t, testutil.Must(s.Backend().Sweep(ctx)) < 0, true)
		testutil.Equal(t, testutil.Must(get(s, goldenExpiring)).Found, false)
	})
}
