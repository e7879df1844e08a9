package disk_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// BenchmarkAppend is the floor: what the disk takes to append a record and sync it.
func BenchmarkAppend(b *testing.B) {
	f := testutil.Must(os.Create(fileIn(b.TempDir())))
	for record := value(0); b.Loop(); {
		testutil.Must(f.Write(record))
		testutil.OK(b, f.Sync())
	}
	testutil.OK(b, f.Close())
}

func BenchmarkStore(b *testing.B) {
	state := value(0)
	entity := func(i int) storage.Write {
		p := storage.Partition{Table: storage.Entities, Name: "wallet", Shard: uint16(i % 128)}
		return storage.Put(storage.Key{Partition: p, ID: "user-" + strconv.Itoa(i)}, state)
	}
	writer := storage.Put(storage.Key{Partition: storage.Partition{Table: storage.Writers}, ID: "sole"}, make([]byte, 16))
	for _, keys := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			dir := b.TempDir()
			s := open(b, dir)
			var writes []storage.Write
			for i := range keys {
				if writes = append(writes, entity(i)); len(writes) == 4000 {
					commit(b, s, writes...)
					writes = writes[:0]
				}
			}
			version := commit(b, s, writer)
			for _, size := range []int{1, 16, 256} {
				b.Run(fmt.Sprint("commit=", size), func(b *testing.B) {
					for b.Loop() {
						writes = append(writes[:0], writer.If(version))
						for i := range size {
							writes = append(writes, entity(i*(keys/size)+rand.IntN(keys/size)))
						}
						version = commit(b, s, writes...)
					}
					b.ReportMetric(float64(testutil.Must(os.Stat(fileIn(dir))).Size())/float64(keys), "file-B/key")
				})
			}
			b.Run("get", func(b *testing.B) {
				for b.Loop() {
					testutil.Must(get(s, entity(rand.IntN(keys)).Key))
				}
			})
			testutil.OK(b, s.Close())
			b.Run("open", func(b *testing.B) {
				for b.Loop() {
					testutil.OK(b, open(b, dir).Close())
				}
			})
		})
	}
}
