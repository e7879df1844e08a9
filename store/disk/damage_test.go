package disk_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

const pageSize = 4096

// filled returns the directory and the file of a closed store with n records, which one commit wrote.
func filled(t *testing.T, n int) (dir string, file []byte) {
	dir = t.TempDir()
	s := open(t, dir)
	commit(t, s, puts(0, n)...)
	testutil.OK(t, s.Close())
	return dir, testutil.Must(os.ReadFile(fileIn(dir)))
}

func write(t *testing.T, dir string, file []byte) {
	testutil.OK(t, os.WriteFile(fileIn(dir), file, 0o600))
}

func untouched(t *testing.T, dir string, file []byte) {
	t.Helper()
	if !bytes.Equal(testutil.Must(os.ReadFile(fileIn(dir))), file) {
		t.Errorf("the file has changed")
	}
	testutil.Are(t, filesIn(dir), "store.db")
}

func refuses(t *testing.T, dir string, file []byte, want ...string) {
	t.Helper()
	write(t, dir, file)
	s, err := disk.Open(dir)
	if err == nil {
		t.Fatalf("a file of %d bytes was opened, and closed with %v", len(file), s.Close())
	}
	testutil.Says(t, err, want...)
	untouched(t, dir, file)
}

func TestTruncatedFileIsRefused(t *testing.T) {
	dir, file := filled(t, 100)
	for end := 0; end < len(file); end += pageSize {
		for _, more := range []int{0, 1, 80, pageSize - 1} {
			refuses(t, dir, file[:end+more], "truncated")
		}
	}
	write(t, dir, file)
	holds(t, open(t, dir), 100)
}

func TestForeignOrNewerFileIsRefused(t *testing.T) {
	random := make([]byte, 10*pageSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	for _, file := range [][]byte{random, random[:100], make([]byte, len(random))} {
		refuses(t, t.TempDir(), file, "not a Vertigo store")
	}
	for _, options := range []bbolt.Options{{}, {NoFreelistSync: true}, {PageSize: 1024}, {PageSize: 16384}} {
		dir := t.TempDir()
		db := testutil.Must(bbolt.Open(fileIn(dir), 0o600, &options))
		refuses(t, t.TempDir(), testutil.Must(os.ReadFile(fileIn(dir))), "not a Vertigo store")
		testutil.OK(t, db.Update(func(tx *bbolt.Tx) error {
			return testutil.Must(tx.CreateBucket([]byte("users"))).Put(random[:9], random)
		}))
		testutil.OK(t, db.Close())
		refuses(t, dir, testutil.Must(os.ReadFile(fileIn(dir))), "not a Vertigo store")
	}
	for want, change := range map[string]func(*bbolt.Tx) error{
		"layout 2, and this program reads up to 1": func(tx *bbolt.Tx) error {
			return errors.Join(tx.DeleteBucket([]byte("e")), tx.Bucket([]byte("vertigo")).Put([]byte("layout"), []byte{0, 0, 0, 2}))
		},
		"no layout version":    func(tx *bbolt.Tx) error { return tx.Bucket([]byte("vertigo")).Delete([]byte("layout")) },
		`lacks the bucket "e"`: func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte("e")) },
	} {
		dir, _ := filled(t, 1)
		withBolt(t, dir, change)
		refuses(t, dir, testutil.Must(os.ReadFile(fileIn(dir))), want)
	}
}

// bbolt by itself would open such a file, and might lose the last commit.
func TestDamagedMetaPageIsRefused(t *testing.T) {
	dir, file := filled(t, 10)
	for _, page := range []int{0, pageSize} {
		for at := page + 16; at < page+80; at++ {
			file[at] ^= 1
			refuses(t, dir, file, "damaged", "meta page")
			file[at] ^= 1
		}
	}
}

// bbolt by itself would overflow its stack, which cannot be recovered from.
func TestLoopOfPagesIsRefused(t *testing.T) {
	dir, file := filled(t, 100)
	for id := range len(file) / pageSize {
		if page := file[id*pageSize:]; binary.NativeEndian.Uint16(page[8:]) == 1 { // a branch
			binary.NativeEndian.PutUint64(page[24:], uint64(id))
		}
	}
	refuses(t, dir, file, "damaged", "used twice")
}

// rightOrFails checks that each read gives the truth about puts(0, n), or an error that names damage.
func rightOrFails(t *testing.T, s store.Store, n int) (failures int) {
	t.Helper()
	check := func(right bool, err error) {
		t.Helper()
		if err != nil {
			failures++
			testutil.Says(t, err, "damaged")
		} else if !right {
			t.Fatalf("a read gave a wrong answer")
		}
	}
	for i := range n {
		record, err := get(s, key(i))
		check(bytes.Equal(record.Value, value(i)) && record.Version == 1 && record.TTL == 0, err)
	}
	keys, err := s.Backend().Keys(ctx, storage.Range{Partition: home})
	check(len(keys) == n, err)
	names, err := s.Backend().Names(ctx, home.Table)
	check(len(names) == 1 && names[0] == home.Name, err)
	check(true, disk.Backup(ctx, s, io.Discard))
	return failures
}

func TestRandomDamageNeverGivesAWrongAnswer(t *testing.T) {
	const records = 40
	dir, intact := filled(t, records)
	random := rand.New(rand.NewPCG(1, 1))
	refused, failed := 0, 0
	for range short.Size(400, 100) {
		file := bytes.Clone(intact)
		page := file[random.IntN(len(file)/pageSize)*pageSize:][:pageSize]
		at := random.IntN(1 << (4 + random.IntN(9))) // mostly near the start, where the structure is
		switch random.IntN(8) {
		case 0:
			clear(page[at:])
		case 1:
			for i := at; i < pageSize; i++ {
				page[i] = byte(random.Uint32())
			}
		default:
			page[at] ^= 1 << random.IntN(8)
		}
		write(t, dir, file)
		s, err := disk.Open(dir)
		if err != nil {
			refused++
			untouched(t, dir, file)
			continue
		}
		failed += rightOrFails(t, s, records)
		if _, err := s.Backend().Commit(ctx, puts(0, 2*records)); err != nil {
			testutil.Is(t, err, storage.ErrRefused)
		}
		testutil.OK(t, s.Close())
	}
	testutil.Equal(t, refused > 0 && failed > 0, true)
}

func TestDamagedKeyIsNotTakenForAMissingRecord(t *testing.T) {
	dir, intact := filled(t, 40)
	for i := range 40 {
		for _, first := range []string{"a", "z"} {
			write(t, dir, bytes.ReplaceAll(intact, []byte(key(i).ID), []byte(first+key(i).ID[1:])))
			s := open(t, dir)
			testutil.Says(t, testutil.Err(get(s, key(i))), "damaged")
			rightOrFails(t, s, 40)
			testutil.OK(t, s.Close())
		}
	}
}

func TestDamagedValueFailsAloneAndCanBeOverwritten(t *testing.T) {
	dir, file := filled(t, 40)
	write(t, dir, bytes.Replace(file, []byte("value-000007"), []byte("value-000008"), 1))
	s := open(t, dir)
	testutil.Says(t, testutil.Err(get(s, key(7))), "damaged", "key-000007")
	testutil.Equal(t, rightOrFails(t, s, 40), 2) // that read, and the backup
	commit(t, s, puts(7, 8)...)
	holds(t, s, 40)
}

// The lost pages are still mapped, so reading them raises SIGBUS.
func TestTruncationWhileOpenFailsCalls(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("other systems refuse it, or keep the pages")
	}
	for _, size := range []int64{2 * pageSize, 0} {
		dir, _ := filled(t, 40)
		s := open(t, dir)
		testutil.OK(t, os.Truncate(fileIn(dir), size))
		testutil.Equal(t, rightOrFails(t, s, 40), 43)
		testutil.Is(t, testutil.Err(s.Backend().Commit(ctx, puts(0, 1))), storage.ErrRefused)
		testutil.Equal(t, s.Close() == nil, size > 0)
	}
}

// The checks of Open must hold for every shape that bbolt gives a tree.
func TestSoundStoreIsNeverRefused(t *testing.T) {
	dir := t.TempDir()
	random := rand.New(rand.NewPCG(2, 2))
	for range 100 {
		s := open(t, dir)
		from, remove, padding := random.IntN(200), random.IntN(3) > 0, []int{0, storage.MaxID - 10}[random.IntN(2)]
		var writes []storage.Write
		for i := range 1 + random.IntN(1<<random.IntN(10)) {
			w := storage.Write{Key: key((from + i) % 600), Value: make([]byte, random.IntN(1<<random.IntN(15))), Delete: remove, TTL: time.Hour}
			w.Key.ID += string(make([]byte, padding))
			writes = append(writes, w)
		}
		commit(t, s, writes...)
		testutil.OK(t, s.Close())
	}
	open(t, dir)
}
