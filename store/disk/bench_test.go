package disk_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storagetest"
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
				})
			}
			b.Run("get", func(b *testing.B) {
				for b.Loop() {
					testutil.Must(get(s, entity(rand.IntN(keys)).Key))
				}
			})
			b.Run("ids=128", func(b *testing.B) { // turns on hot keys, each with two misses and a receipt
				misses := make([]storage.Key, 256)
				for b.Loop() {
					writes = append(writes[:0], writer.If(version))
					for i := range 128 {
						receipt := entity(i).Key
						receipt.Table = storage.Receipts
						id := sha256.Sum256(binary.AppendUvarint(nil, rand.Uint64()))
						receipt.Item = "s" + string(id[:])
						misses[2*i] = receipt
						receipt.Item = "h" + string(id[:])
						misses[2*i+1] = receipt
						writes = append(writes, entity(i), storage.Write{Key: receipt, Value: id[:8], TTL: time.Hour})
					}
					testutil.Must(s.Backend().Get(ctx, misses))
					version = commit(b, s, writes...)
				}
			})
			b.Run("hot=128", func(b *testing.B) {
				for b.Loop() {
					writes = append(writes[:0], writer.If(version))
					for i := range 128 {
						writes = append(writes, entity(i))
					}
					version = commit(b, s, writes...)
				}
			})
			b.Run("queue", func(b *testing.B) { // one is added, and the head is listed and deleted
				inbox := storage.Range{Partition: storage.Partition{Table: storage.Inboxes}, Limit: 1}
				send := func(i int) storage.Write {
					return storage.Put(storage.Key{Partition: inbox.Partition, ID: "a", Item: fmt.Sprintf("%09d", i)}, state)
				}
				commit(b, s, send(0))
				for i := 1; b.Loop(); i++ {
					commit(b, s, send(i), storage.Delete(testutil.Must(s.Backend().Keys(ctx, inbox))[0]))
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

func BenchmarkPage(b *testing.B) {
	storagetest.BenchmarkPage(b, func(b *testing.B) storage.Backend { return open(b, b.TempDir()).Backend() })
}
