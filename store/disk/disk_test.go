package disk_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/storagetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

func TestMain(m *testing.M) {
	testutil.SeedProperties()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

var (
	ctx  = context.Background()
	home = storage.Partition{Table: storage.Entities, Name: "kind"}
)

func key(i int) storage.Key { return storage.Key{Partition: home, ID: fmt.Sprintf("key-%06d", i)} }

func value(i int) []byte { return fmt.Appendf(nil, "value-%06d%244s", i, "") }

func puts(from, to int) (writes []storage.Write) {
	for i := from; i < to; i++ {
		writes = append(writes, storage.Put(key(i), value(i)))
	}
	return writes
}

func open(t testing.TB, dir string) store.Store {
	t.Helper()
	s, err := disk.Open(dir)
	testutil.OK(t, err)
	t.Cleanup(func() { _ = s.Close() }) // a test that cares has closed it already
	return s
}

func commit(t testing.TB, s store.Store, writes ...storage.Write) uint64 {
	t.Helper()
	version, err := s.Backend().Commit(ctx, writes)
	testutil.OK(t, err)
	return version
}

func get(s store.Store, k storage.Key) (storage.Record, error) {
	records, err := s.Backend().Get(ctx, []storage.Key{k})
	return append(records, storage.Record{})[0], err
}

// holds checks that the store has what puts(0, n) writes, and no more.
func holds(t testing.TB, s store.Store, n int) {
	t.Helper()
	keys, err := s.Backend().Keys(ctx, storage.Range{Partition: home})
	testutil.OK(t, err)
	testutil.Equal(t, len(keys), n)
	records, err := s.Backend().Get(ctx, keys)
	testutil.OK(t, err)
	for i, record := range records {
		if keys[i] != key(i) || string(record.Value) != string(value(i)) {
			t.Fatalf("record %d is %v: %q", i, keys[i], record.Value)
		}
	}
}

func fileIn(dir string) string { return filepath.Join(dir, "store.db") }

func filesIn(dir string) (names []string) {
	for _, entry := range testutil.Must(os.ReadDir(dir)) {
		if entry.Name() != "store.lock" { // on Windows
			names = append(names, entry.Name())
		}
	}
	return names
}

func TestConforms(t *testing.T) {
	storagetest.Run(t, storagetest.Config{
		VirtualTime: true,
		New: func(t *testing.T) func() (storage.Backend, error) {
			dir := t.TempDir()
			return func() (storage.Backend, error) {
				s, err := disk.Open(dir)
				if err != nil {
					return nil, err
				}
				return s.Backend(), nil
			}
		},
	})
}

func TestOpenCreatesTheDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "b")
	commit(t, open(t, dir), puts(0, 1)...)
	testutil.Are(t, filesIn(dir), "store.data", "store.db")
	testutil.Says(t, testutil.Err(disk.Open("")), "name is empty")
	testutil.Says(t, testutil.Err(disk.Open(fileIn(dir))), "store.db")
}

func TestOpenClearsWhatAKilledProcessLeft(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"store.db.creating", "store.db.spool-1", "notes"} {
		testutil.OK(t, os.WriteFile(filepath.Join(dir, name), []byte("half"), 0o600))
	}
	holds(t, open(t, dir), 0)
	testutil.Are(t, filesIn(dir), "notes", "store.data", "store.db")
}

func TestOneOfManyOpensWins(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	var opened testutil.List[store.Store]
	var running sync.WaitGroup
	for range 8 {
		running.Go(func() {
			if s, err := disk.Open(dir); err == nil {
				opened.Add(s)
			} else {
				testutil.Says(t, err, "in use", "new")
			}
		})
	}
	running.Wait()
	testutil.Equal(t, len(opened.All()), 1)
	commit(t, opened.All()[0], puts(0, 1)...)
	testutil.OK(t, opened.All()[0].Close())
	holds(t, open(t, dir), 1)
}

func TestWriteBeyondTheLimitsIsRefused(t *testing.T) {
	s := open(t, t.TempDir())
	for want, w := range map[string]storage.Write{
		"the limit is": storage.Put(key(1), make([]byte, storage.MaxValue+1)),
		"too large":    storage.Put(storage.Key{Partition: home, ID: string(make([]byte, 1<<16))}, nil),
		"no table":     storage.Put(storage.Key{ID: "a"}, nil),
	} {
		_, err := s.Backend().Commit(ctx, append(puts(0, 1), w))
		testutil.Is(t, err, storage.ErrRefused)
		testutil.Says(t, err, want)
	}
	holds(t, s, 0)
}

// stride is how many of the points of failure a test passes for each that it tries.
func stride() int {
	info, ok := debug.ReadBuildInfo()
	if short.On() || ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 11
	}
	return 1
}

// filled returns the directory of a closed store with n records.
func filled(t *testing.T, n int) string {
	dir := t.TempDir()
	s := open(t, dir)
	commit(t, s, puts(0, n)...)
	testutil.OK(t, s.Close())
	return dir
}
