package disk_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

func backUp(t *testing.T, s store.Store) []byte {
	t.Helper()
	var backup bytes.Buffer
	testutil.OK(t, disk.Backup(ctx, s, &backup))
	return backup.Bytes()
}

func restored(t *testing.T, backup []byte) store.Store {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "restored")
	testutil.OK(t, disk.Restore(dir, bytes.NewReader(backup)))
	testutil.Are(t, filesIn(dir), "store.data", "store.db")
	return open(t, dir)
}

func TestBackupRestoresAtAnySize(t *testing.T) {
	for _, n := range []int{0, 20_000} { // more than a restore writes at once
		s := open(t, t.TempDir())
		largest := storage.Put(storage.Key{Partition: storage.Partition{Table: storage.Bodies}, ID: "a"}, make([]byte, storage.MaxValue))
		if n > 0 {
			commit(t, s, append(puts(0, n), largest)...)
		}
		backup := backUp(t, s)
		s = restored(t, backup)
		holds(t, s, n)
		testutil.Equal(t, bytes.Equal(backUp(t, s), backup), true)
	}
}

var counter = storage.Key{Partition: storage.Partition{Table: storage.Counters}, ID: "records"}

// grow adds the records from n on, and counts them in another table. It returns the new count.
func grow(s store.Store, n int) (int, error) {
	_, err := s.Backend().Commit(ctx, append(puts(n, n+10), storage.Put(counter, []byte(strconv.Itoa(n+10)))))
	return n + 10, err
}

// counted checks that the store has the records that grow has counted, and returns how many.
func counted(t *testing.T, s store.Store) int {
	t.Helper()
	n, _ := strconv.Atoi(string(testutil.Must(get(s, counter)).Value))
	holds(t, s, n)
	return n
}

func TestBackupIsOfOneInstant(t *testing.T) {
	s := open(t, t.TempDir())
	commit(t, s, puts(0, 2000)...)
	var committed atomic.Int64
	committed.Store(int64(testutil.Must(grow(s, 2000))))
	var writer sync.WaitGroup
	writer.Go(func() {
		for range 150 {
			committed.Store(int64(testutil.Must(grow(s, int(committed.Load())))))
		}
	})
	least, backups := make([]int, 4), make([][]byte, 4)
	for i := range backups {
		least[i] = int(committed.Load())
		backups[i] = backUp(t, s)
	}
	writer.Wait()
	testutil.OK(t, s.Close())
	for i, backup := range backups {
		testutil.Equal(t, counted(t, restored(t, backup)) >= least[i], true)
	}
}

func TestStalledBackupHoldsUpNeitherCommitsNorClose(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	commit(t, s, puts(0, 2000)...)
	r, w := io.Pipe()
	go func() { _ = w.CloseWithError(disk.Backup(ctx, s, w)) }()
	first := make([]byte, 1)
	testutil.Must(r.Read(first))

	done := make(chan error)
	go func() {
		done <- errors.Join(testutil.Err(s.Backend().Commit(ctx, puts(2000, 10_000))), s.Close())
	}()
	testutil.OK(t, testutil.Receive(t, done))
	holds(t, restored(t, append(first, testutil.Must(io.ReadAll(r))...)), 2000)
	testutil.Are(t, filesIn(dir), "store.data", "store.db")
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestBackupFailures(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	commit(t, s, puts(0, 2000)...)
	testutil.Is(t, disk.Backup(ctx, s, writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })), io.ErrClosedPipe)
	stopped, stop := context.WithCancel(ctx)
	writes := 0
	for range 2 { // half-way, and before it begins
		testutil.Is(t, disk.Backup(stopped, s, writerFunc(func(p []byte) (int, error) {
			stop()
			writes++
			return len(p), nil
		})), context.Canceled)
	}
	stop()
	testutil.Equal(t, writes, 1)
	testutil.Says(t, disk.Backup(ctx, store.Memory(), io.Discard), "memory store")
	testutil.Says(t, disk.Backup(ctx, nil, io.Discard), "nil")
	testutil.OK(t, s.Close())
	testutil.Says(t, disk.Backup(ctx, s, io.Discard), "closed")
	testutil.Are(t, filesIn(dir), "store.data", "store.db")
}

func TestBadBackupLeavesNothing(t *testing.T) {
	backup, parent := testutil.Must(os.ReadFile("testdata/layout1.backup")), t.TempDir()
	fails := func(r io.Reader, want ...string) {
		t.Helper()
		testutil.Says(t, disk.Restore(filepath.Join(parent, "a", "b"), r), want...)
		testutil.Are(t, filesIn(parent))
	}
	for i := 0; i < len(backup); i += min(stride(), 5) {
		fails(bytes.NewReader(backup[:i]), "truncated")
		damaged := bytes.Clone(backup)
		damaged[i] ^= 1
		fails(bytes.NewReader(damaged))
	}
	fails(bytes.NewReader(append(bytes.Clone(backup), 0)), "damaged")
	fails(bytes.NewReader(make([]byte, 100)), "not a backup")
	fails(io.MultiReader(bytes.NewReader(backup[:40]), iotest.ErrReader(errors.New("unplugged"))), "unplugged")
	fails(nil, "nil")
	backup[19] = 2
	fails(bytes.NewReader(backup), "layout 2")
}

func TestRestoreRefusesADirectoryWithAStore(t *testing.T) {
	backup := backUp(t, open(t, t.TempDir()))
	dir := filled(t, 3)
	testutil.Says(t, disk.Restore(dir, bytes.NewReader(backup)), "already has a store")
	s := open(t, dir)
	testutil.Says(t, disk.Restore(dir, bytes.NewReader(backup)), "in use")
	holds(t, s, 3)
}

func TestBackupCarriesATableThatItDoesNotKnow(t *testing.T) {
	s := open(t, t.TempDir())
	for _, table := range []storage.Table{'Z', 0xff} {
		k := storage.Key{Partition: storage.Partition{Table: table, Name: "new"}, ID: "a"}
		testutil.Equal(t, testutil.Must(get(s, k)).Found, false)
		testutil.Are(t, testutil.Must(s.Backend().Names(ctx, table)))
		commit(t, s, storage.Put(k, []byte("kept")))
		copied := restored(t, backUp(t, s))
		testutil.Equal(t, string(testutil.Must(get(copied, k)).Value), "kept")
		testutil.Are(t, testutil.Must(copied.Backend().Names(ctx, table)), "new")
	}
}

func TestBackupOfADamagedStoreFails(t *testing.T) {
	dir := filled(t, 2000)
	for path, content := range contents(vfs.Default, dir) {
		if strings.HasSuffix(path, ".sst") && len(content) > 10_000 {
			testutil.OK(t, os.WriteFile(path, []byte(flip(content, len(content)/2, 0)), 0o600))
		}
	}
	testutil.Is(t, disk.Backup(ctx, open(t, dir), io.Discard), storage.ErrDamaged)
}
