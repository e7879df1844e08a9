package storagetest

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// BenchmarkDrain empties inboxes as a delivery does: it lists a page of keys, gets the records and deletes them.
// A store is linear if the listings take the same time for each send, however many there are. Use -benchtime 1x.
func BenchmarkDrain(b *testing.B, open func(*testing.B) storage.Backend) {
	for _, c := range []struct{ keys, sends, limit int }{
		{1, 4000, 8}, {1, 4000, 256}, {1, 32_000, 256}, {1, 65_000, 256}, {1, 65_000, 4096}, {10_000, 1, 64},
	} {
		b.Run(fmt.Sprintf("keys=%d/sends=%d/limit=%d", c.keys, c.sends, c.limit), func(b *testing.B) {
			s := open(b)
			r := storage.Range{Partition: storage.Partition{Table: storage.Inboxes, Name: "kind"}, Limit: c.limit}
			var keys []storage.Key
			for i := range c.keys * c.sends {
				keys = append(keys, storage.Key{Partition: r.Partition, ID: strconv.Itoa(i % c.keys), Item: fmt.Sprintf("%024d", i)})
			}
			if c.keys == 1 {
				r.ID = keys[0].ID
			}
			var listing time.Duration
			for b.Loop() {
				writeAll(b, s, keys, func(key storage.Key) storage.Write { return storage.Put(key, make([]byte, 100)) })
				count, took := drain(b, s, r)
				testutil.Equal(b, count, len(keys))
				listing += took
			}
			b.ReportMetric(float64(listing.Microseconds())/float64(b.N*len(keys)), "listing-µs/send")
		})
	}
}

// drain times only the listings. It reads one inbox from its start each time, and a shard from where it left off.
func drain(b *testing.B, s storage.Backend, r storage.Range) (count int, listing time.Duration) {
	for {
		began := time.Now()
		page := testutil.Must(s.Keys(b.Context(), r))
		listing += time.Since(began)
		if len(page) == 0 {
			return count, listing
		}
		count += len(testutil.Must(s.Get(b.Context(), page)))
		writeAll(b, s, page, storage.Delete)
		if r.ID == "" {
			r = r.After(page[len(page)-1])
		}
	}
}

func writeAll(b *testing.B, s storage.Backend, keys []storage.Key, write func(storage.Key) storage.Write) {
	for some := range slices.Chunk(keys, 1000) {
		writes := make([]storage.Write, len(some))
		for i, key := range some {
			writes[i] = write(key)
		}
		testutil.Must(s.Commit(b.Context(), writes))
	}
}

// BenchmarkPage reads 64 entries from the middle of an index's shard, after a commit elsewhere. It reports the first
// page apart, since a backend may have to list the shard for it.
func BenchmarkPage(b *testing.B, open func(*testing.B) storage.Backend) {
	const limit = 64
	index := storage.Partition{Table: storage.Indexes, Name: "kind"}
	elsewhere := storage.Put(key("lease"), nil)
	for _, count := range []int{800, 8000, 100_000} {
		for _, backward := range []bool{false, true} {
			b.Run(fmt.Sprintf("entries=%d/backward=%v", count, backward), func(b *testing.B) {
				s := open(b)
				keys := make([]storage.Key, count)
				for i := range keys {
					keys[i] = storage.Key{Partition: index, ID: fmt.Sprintf("%040d", i)}
				}
				writeAll(b, s, keys, func(key storage.Key) storage.Write { return storage.Put(key, nil) })
				r := storage.Range{Partition: index, AfterID: keys[count/4].ID, BeforeID: keys[count/2].ID, Limit: limit, Backward: backward}
				page := func() time.Duration {
					testutil.Must(s.Commit(b.Context(), []storage.Write{elsewhere}))
					began := time.Now()
					testutil.Equal(b, len(testutil.Must(s.Keys(b.Context(), r))), limit)
					return time.Since(began)
				}
				first := page()
				var later time.Duration
				for b.Loop() {
					later += page()
				}
				b.ReportMetric(float64(first.Microseconds()), "first-µs")
				b.ReportMetric(float64(later.Microseconds())/float64(b.N), "µs/page")
			})
		}
	}
}
