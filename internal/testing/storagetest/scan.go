package storagetest

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// scans checks a page against Get, given the keys that the range would have without its limit. It returns how many
// the page has.
func (s *subject) scans(r storage.Range, maxBytes int, keys []storage.Key) int {
	s.t.Helper()
	page, err := s.Scan(ctx, r, maxBytes)
	testutil.OK(s.t, err)
	count, size := len(page.Entries), 0
	if count > len(keys) || r.Limit > 0 && count > r.Limit {
		s.t.Fatalf("in %#v: got %d entries, of %d", r, count, len(keys))
	}
	for i, want := range s.getAll(keys[:count]) {
		got := page.Entries[i]
		if got.Key != keys[i] || !got.Found || !bytes.Equal(got.Value, want.Value) || got.Version != want.Version ||
			(got.TTL > 0) != (want.TTL > 0) {
			s.t.Fatalf("in %#v: entry %d is %s, with %.50q; want %s, with %.50q", r, i, describe(got.Key), got.Value, describe(keys[i]), want.Value)
		}
		if i > 0 && size >= maxBytes {
			s.t.Fatalf("in %#v: the page goes on after %d bytes of %d", r, size, maxBytes)
		}
		size += got.Size()
	}
	full := count > 0 && (count == r.Limit || size >= maxBytes)
	if count < len(keys) && (!full || !page.More) || count == 0 && page.More {
		s.t.Fatalf("in %#v: got %d entries of %d, and %d bytes of %d, with More %v", r, count, len(keys), size, maxBytes, page.More)
	}
	return count
}

// scansAll checks every page of a range.
func (s *subject) scansAll(r storage.Range, maxBytes int, keys []storage.Key) {
	s.t.Helper()
	for len(keys) > 0 {
		count := s.scans(r, maxBytes, keys)
		r = r.After(keys[count-1])
		keys = keys[count:]
	}
	s.scans(r, maxBytes, nil)
}

func item(i int) storage.Key {
	return storage.Key{Partition: home, ID: "a", Item: fmt.Sprintf("%06d", i)}
}

func items(count int) []storage.Key {
	keys := make([]storage.Key, count)
	for i := range keys {
		keys[i] = item(i)
	}
	return keys
}

func testScanStopsAtItsBytes(t *testing.T, s *subject) {
	sizes := []int{3, 0, 3, storage.MaxValue, 1, storage.MaxValue, storage.MaxValue, storage.MaxValue, 0}
	keys := items(len(sizes))
	for i, size := range slices.Backward(sizes) { // so that the order of the writes is no help
		s.commit(expiring(storage.Put(keys[i], bytes.Repeat([]byte{byte(i + 1)}, size)), time.Duration(i%2)*time.Hour))
	}
	for _, id := range []string{"", "a"} {
		r := storage.Range{Partition: home, ID: id}
		for maxBytes, want := range map[int]int{0: 1, 10: 1, 11: 2, 17: 2, 18: 3, math.MaxInt: len(keys)} {
			testutil.Equal(t, s.scans(r, maxBytes, keys), want)
		}
		s.scansAll(r, 1<<20, keys)
	}

	page, err := s.Scan(ctx, storage.Range{Partition: home}, 1)
	testutil.OK(t, err)
	clear(page.Entries[0].Value)
	s.has(keys[0], "\x01\x01\x01")
}

func testScanOfManyRecords(_ *testing.T, s *subject) {
	keys := items(2200)
	s.putAll(keys)
	s.scansAll(storage.Range{Partition: home}, 30_000, keys)
	s.scansAll(storage.Range{Partition: home, ID: "a", Limit: 900}, math.MaxInt, keys)
}

// Each commit moves the first item to the end.
func testScanWithIDIsOneInstant(t *testing.T, s *subject) {
	const count = 1200
	s.putAll(items(count))
	writer := s.peer()
	var done atomic.Bool
	var moving sync.WaitGroup
	defer moving.Wait()
	defer done.Store(true)
	moving.Go(func() {
		for i := 0; !done.Load(); i++ {
			if _, err := writer.Commit(ctx, []storage.Write{storage.Delete(item(i)), storage.Put(item(i+count), describe(item(i+count)))}); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for range 5 {
		page, err := s.Scan(ctx, storage.Range{Partition: home, ID: "a"}, math.MaxInt)
		testutil.OK(t, err)
		testutil.Equal(t, len(page.Entries), count)
		first := testutil.Must(strconv.Atoi(page.Entries[0].Key.Item))
		for i, e := range page.Entries {
			if e.Key != item(first+i) || !bytes.Equal(e.Value, describe(e.Key)) {
				t.Fatalf("entry %d after item %d is %s, with %s", i, first, describe(e.Key), e.Value)
			}
		}
	}
}
