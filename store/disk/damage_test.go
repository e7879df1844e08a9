package disk_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

func flip(content string, at, bit int) string {
	flipped := []byte(content)
	flipped[at] ^= 1 << bit
	return string(flipped)
}

func with(files map[string]string, path, content string) map[string]string {
	files = maps.Clone(files)
	files[path] = content
	return files
}

// openOrUntouched opens a store with those files, and checks that a refusal has changed none.
func openOrUntouched(t *testing.T, files map[string]string) (store.Store, error) {
	t.Helper()
	fs := holding(t, files)
	s, err := disk.OpenOn(fs)
	if err != nil && !maps.Equal(contents(fs, "/"), files) {
		t.Errorf("the files have changed, though the store was refused: %v", err)
	}
	return s, err
}

// rightOrFails checks that each read gives the truth, or ErrDamaged. It reports whether any failed.
func rightOrFails(t *testing.T, s store.Store, truth map[string]string) (failed bool) {
	t.Helper()
	check := func(right bool, err error) {
		t.Helper()
		if err != nil {
			failed = true
			testutil.Is(t, err, storage.ErrDamaged)
		} else if !right {
			t.Errorf("a read gave a wrong answer")
		}
	}
	for i := range scriptKeys + 1 {
		record, err := get(s, key(i))
		want, found := truth[key(i).ID]
		check(record.Found == found && string(record.Value) == want, err)
	}
	state, err := stateOf(s)
	check(maps.Equal(state, truth), err)
	keys, err := s.Backend().Keys(ctx, storage.Range{Partition: home})
	check(len(keys) == len(truth), err)
	names, err := s.Backend().Names(ctx, home.Table)
	check(slices.Equal(names, []string{home.Name}), err)
	shards, err := s.Backend().Shards(ctx, home.Table, home.Name)
	check(len(shards) == 1, err)
	return failed
}

func TestDamageInAnyFileNeverGivesAWrongAnswer(t *testing.T) {
	sc := newScript(30)
	intact := sc.killed(t)
	random := rand.New(rand.NewPCG(1, 1))
	refused := 0
	failed := 0
	try := func(what, path string, files map[string]string) {
		s, err := openOrUntouched(t, files)
		if err == nil {
			if rightOrFails(t, s, sc.states[30]) {
				failed++
			}
			testutil.OK(t, s.Close())
		} else {
			refused++
			if path != "/store.db" { // which may then seem foreign, or newer
				testutil.Is(t, err, storage.ErrDamaged)
			}
		}
		if t.Failed() {
			t.Fatalf("%s %s", path, what)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(intact)) {
		content := intact[path]
		without := maps.Clone(intact)
		delete(without, path)
		try("is missing", path, without)
		if content == "" {
			continue
		}
		try("is empty", path, with(intact, path, ""))
		try("is cut in half", path, with(intact, path, content[:len(content)/2]))
		for i := range 60/stride() + 1 {
			near := random.IntN(min(len(content), 100))
			at := []int{random.IntN(len(content)), near, len(content) - 1 - near}[i%3]
			try("has a flipped bit", path, with(intact, path, flip(content, at, random.IntN(8))))
		}
	}
	t.Log(refused, "refused,", failed, "with reads that failed")
	testutil.Equal(t, refused > 0 && failed > 0, true)
}

// Pebble by itself would take it for the torn end of a crash.
func TestDamageInTheLastCommitIsRefused(t *testing.T) {
	files := script{commits: [][]storage.Write{puts(0, 1)}}.killed(t)
	for path, content := range files {
		files[path] = strings.Replace(content, "value-000000", "value-000001", 1)
	}
	testutil.Says(t, testutil.Err(openOrUntouched(t, files)), "damaged", ".log fails its checksum")
}

// Pebble by itself would try the compaction again and again, and in the end let commits wait for ever.
func TestADamagedTableIsKeptAndHangsNothing(t *testing.T) {
	sc := newScript(400)
	fs := holding(t, nil)
	s := openOn(t, fs)
	noise := make([]byte, 5000) // which fills a block, and is not compressed
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	commit(t, s, append(puts(0, scriptKeys), storage.Put(key(scriptKeys), noise))...)
	testutil.OK(t, s.Close())
	files := contents(fs, "/")
	var table string
	for path, content := range files {
		if strings.HasSuffix(path, ".sst") && len(content) > len(files[table]) {
			table = path
		}
	}
	files[table] = flip(files[table], strings.LastIndex(files[table], string(noise[2000:2020])), 0)
	fs = holding(t, files)
	s = openOn(t, fs)
	testutil.Is(t, testutil.Err(stateOf(s)), storage.ErrDamaged)
	var err error
	for i := 0; i < len(sc.commits) && err == nil; i++ {
		_, err = s.Backend().Commit(ctx, sc.commits[i])
	}
	if err != nil { // unless Pebble has found a way to compact around the table
		testutil.Is(t, err, storage.ErrRefused)
		testutil.Is(t, err, storage.ErrDamaged)
	}
	testutil.OK(t, s.Close())
	testutil.Equal(t, contents(fs, "/")[table] == files[table], true)
}

func TestATableInThePlaceOfAnotherOfItsSizeIsRefused(t *testing.T) {
	tableOf := func(record int) (files map[string]string, newest string) {
		fs := holding(t, nil)
		s := openOn(t, fs)
		commit(t, s, storage.Put(key(record), []byte("value")))
		testutil.OK(t, s.Close())
		files = contents(fs, "/")
		for path := range files {
			if strings.HasSuffix(path, ".sst") {
				newest = max(newest, path)
			}
		}
		return files, newest
	}
	mine, table := tableOf(1)
	others, other := tableOf(2)
	testutil.Equal(t, len(others[other]), len(mine[table]))
	_, err := openOrUntouched(t, with(mine, table, others[other]))
	testutil.Is(t, err, storage.ErrDamaged)
}

func TestAMigrationsDraftIsNotTakenForAnEmptyStore(t *testing.T) {
	_, err := openOrUntouched(t, map[string]string{"/store.db.migrating": "a draft"})
	testutil.Says(t, err, "store.db is missing")
}
