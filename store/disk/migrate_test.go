package disk_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/bbolt"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/disk"
)

const pageSize = 4096

func withBolt(t *testing.T, dir string, fn func(*bbolt.Tx) error) {
	db := testutil.Must(bbolt.Open(fileIn(dir), 0o600, &bbolt.Options{PageSize: pageSize, NoSync: true, NoGrowSync: true}))
	testutil.OK(t, db.Update(fn))
	testutil.OK(t, db.Close())
}

// asLayout1 makes a bbolt file hold the records of a backup. It deletes those that it had, which leaves free pages.
func asLayout1(t *testing.T, dir string, backup []byte) string {
	withBolt(t, dir, func(tx *bbolt.Tx) error {
		for _, table := range "bcdeiklmrsvw" {
			c := testutil.Must(tx.CreateBucketIfNotExists([]byte{byte(table)})).Cursor()
			for k, _ := c.First(); k != nil; k, _ = c.First() {
				testutil.OK(t, c.Delete())
			}
		}
		testutil.Must(tx.CreateBucketIfNotExists([]byte("expiry")))
		for rest := backup[28 : len(backup)-1-sha256.Size]; len(rest) > 0; {
			valueAt := 7 + int(binary.BigEndian.Uint16(rest[1:]))
			end := valueAt + int(binary.BigEndian.Uint32(rest[3:]))
			testutil.OK(t, tx.Bucket(rest[:1]).Put(rest[7:valueAt], rest[valueAt:end]))
			rest = rest[end:]
		}
		own := testutil.Must(tx.CreateBucketIfNotExists([]byte("vertigo")))
		return errors.Join(own.Put([]byte("layout"), []byte{0, 0, 0, 1}), own.SetSequence(binary.BigEndian.Uint64(backup[20:])))
	})
	return string(testutil.Must(os.ReadFile(fileIn(dir))))
}

// oldFile returns the store.db that layout 1 would have after the script.
func (sc script) oldFile(t *testing.T) string {
	s := open(t, t.TempDir())
	dir := t.TempDir()
	var file string
	for i, writes := range sc.commits {
		commit(t, s, writes...)
		if i >= len(sc.commits)-2 {
			file = asLayout1(t, dir, backUp(t, s))
		}
	}
	return file
}

func TestMigrationKeepsTheOldFileAndSaysSo(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	backup := backUp(t, open(t, filled(t, 3000)))
	dir := t.TempDir()
	old := asLayout1(t, dir, backup)
	s := open(t, dir)
	testutil.Equal(t, bytes.Equal(backUp(t, s), backup), true)
	testutil.OK(t, s.Close())
	testutil.Has(t, log.String(), "migrating", "can be deleted", "records=3000", "store.db.layout1")
	testutil.Are(t, filesIn(dir), "store.data", "store.db", "store.db.layout1")
	kept := filepath.Join(dir, "store.db.layout1")
	testutil.Equal(t, string(testutil.Must(os.ReadFile(kept))) == old, true)

	// Going back half-way must not throw away what was committed since.
	testutil.OK(t, os.Rename(kept, fileIn(dir)))
	testutil.Says(t, testutil.Err(disk.Open(dir)), "store.data may have records")
	testutil.OK(t, os.RemoveAll(filepath.Join(dir, "store.data")))
	holds(t, open(t, dir), 3000)
}

func TestTheMarkerIsASoundBoltFileOfLayout2(t *testing.T) {
	withBolt(t, filled(t, 1), func(tx *bbolt.Tx) error {
		testutil.Are(t, tx.Bucket([]byte("vertigo")).Get([]byte("layout")), 0, 0, 0, 2)
		return <-tx.Check()
	})
}

func TestPowerCutDuringAMigration(t *testing.T) {
	sc := newScript(30)
	old := sc.oldFile(t)
	var cuts []cut
	fs := cutAtEachChange(holding(t, map[string]string{"/store.db": old}), new(atomic.Int64), &cuts)
	testutil.OK(t, openOn(t, fs).Close())
	checkEach(t, cuts, func(c cut) {
		sc.survives(t, c.fs, 30, 30)
		testutil.Equal(t, contents(c.fs, "/")["/store.db.layout1"] == old, true)
	})
}

func TestFailureDuringAMigration(t *testing.T) {
	sc := newScript(30)
	old := sc.oldFile(t)
	for at := 1; ; at += stride() {
		changes := 0
		mem := holding(t, map[string]string{"/store.db": old})
		s, err := disk.OpenOn(newFaultFS(mem, func(_, _ string) error {
			changes++
			if changes == at {
				return syscall.ENOSPC
			}
			return nil
		}))
		if err == nil {
			testutil.OK(t, s.Close())
		} else {
			testutil.Is(t, err, syscall.ENOSPC)
		}
		sc.survives(t, mem, 30, 30)
		if changes < at {
			return
		}
	}
}

func TestDamageInTheOldFileIsRefusedOrHarmless(t *testing.T) {
	sc := newScript(30)
	old := sc.oldFile(t)
	random := rand.New(rand.NewPCG(1, 1))
	refused := 0
	for range 600 / stride() {
		// Most are near the start of a page, where the structure is.
		at := random.IntN(len(old)/pageSize)*pageSize + random.IntN(1<<(4+random.IntN(9)))
		s, err := openOrUntouched(t, map[string]string{"/store.db": flip(old, at, random.IntN(8))})
		if err != nil {
			refused++
			continue
		}
		sc.reached(t, s, 30, 30)
		testutil.OK(t, s.Close())
	}
	testutil.Equal(t, refused > 0, true)
}

func refuses(t *testing.T, file string, want ...string) {
	t.Helper()
	testutil.Says(t, testutil.Err(openOrUntouched(t, map[string]string{"/store.db": file})), want...)
}

func TestTruncatedOldFileIsRefused(t *testing.T) {
	old := newScript(1).oldFile(t)
	for end := 0; end < len(old); end += pageSize {
		for _, more := range []int{0, 80, pageSize - 1} {
			refuses(t, old[:end+more], "truncated")
		}
	}
}

func TestLoopOfPagesIsRefused(t *testing.T) {
	file := []byte(newScript(30).oldFile(t))
	for id := range len(file) / pageSize {
		page := file[id*pageSize:]
		if binary.NativeEndian.Uint16(page[8:]) == 1 { // a branch
			binary.NativeEndian.PutUint64(page[24:], uint64(id))
		}
	}
	refuses(t, string(file), "damaged", "used twice")
}

func TestForeignOrNewerFileIsRefused(t *testing.T) {
	random := make([]byte, 10*pageSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	for _, file := range [][]byte{random, random[:100], make([]byte, len(random))} {
		refuses(t, string(file), "not a Vertigo store")
	}
	fileOf := func(dir string) string { return contents(vfs.Default, dir)[fileIn(dir)] }
	for _, options := range []bbolt.Options{{}, {NoFreelistSync: true}, {PageSize: 1024}, {PageSize: 16384}} {
		dir := t.TempDir()
		db := testutil.Must(bbolt.Open(fileIn(dir), 0o600, &options))
		refuses(t, fileOf(dir), "not a Vertigo store")
		testutil.OK(t, db.Update(func(tx *bbolt.Tx) error {
			return testutil.Must(tx.CreateBucket([]byte("users"))).Put(random[:9], random)
		}))
		testutil.OK(t, db.Close())
		refuses(t, fileOf(dir), "not a Vertigo store")
	}
	backup := testutil.Must(os.ReadFile("testdata/layout1.backup"))
	for want, change := range map[string]func(*bbolt.Tx) error{
		"layout 3, and this program reads up to 2": func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte("vertigo")).Put([]byte("layout"), []byte{0, 0, 0, 3})
		},
		"no layout version":    func(tx *bbolt.Tx) error { return tx.Bucket([]byte("vertigo")).Delete([]byte("layout")) },
		`lacks the bucket "e"`: func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte("e")) },
	} {
		dir := t.TempDir()
		asLayout1(t, dir, backup)
		withBolt(t, dir, change)
		refuses(t, fileOf(dir), want)
	}
}

// The checks must hold for every shape that bbolt gives a tree.
func TestSoundOldFileIsNeverRefused(t *testing.T) {
	s := open(t, t.TempDir())
	dir := t.TempDir()
	random := rand.New(rand.NewPCG(2, 2))
	for range 30/stride() + 1 {
		from := random.IntN(200)
		remove := random.IntN(2) > 0
		padding := string(make([]byte, random.IntN(2)*(storage.MaxID-10)))
		var writes []storage.Write
		for i := range 1 + random.IntN(1<<random.IntN(10)) {
			w := storage.Write{Key: key(from + i), Value: make([]byte, random.IntN(1<<random.IntN(15))), Delete: remove}
			w.Key.ID += padding
			writes = append(writes, w)
		}
		commit(t, s, writes...)
		backup := backUp(t, s)
		copied := t.TempDir()
		testutil.OK(t, os.WriteFile(fileIn(copied), []byte(asLayout1(t, dir, backup)), 0o600))
		migrated := open(t, copied)
		testutil.Equal(t, bytes.Equal(backUp(t, migrated), backup), true)
		testutil.OK(t, migrated.Close())
	}
}
