package storagetest

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func reversed(keys []storage.Key) []storage.Key {
	keys = slices.Clone(keys)
	slices.Reverse(keys)
	return keys
}

func testBackwardOverAnyBytes(_ *testing.T, s *subject) {
	ids := stringsUpTo(storage.MaxID)[1:]
	var all, own []storage.Key
	for _, id := range ids {
		own = append(own, key(id))
		for _, shard := range []uint16{home.Shard - 1, home.Shard, home.Shard + 1} {
			all = append(all, storage.Key{Partition: storage.Partition{Table: home.Table, Name: home.Name, Shard: shard}, ID: id})
		}
	}
	s.putAll(all)
	for _, id := range ids {
		s.lists(storage.Range{Partition: home, BeforeID: id, Limit: 3, Backward: true}, all)
		s.lists(storage.Range{Partition: home, AfterID: id, BeforeID: "a\x00", Backward: true}, all)
	}
	slices.SortFunc(own, storage.Key.Compare)
	s.scansAll(storage.Range{Partition: home, Limit: 1, Backward: true}, math.MaxInt, reversed(own))
}

func testBackwardCountsBytesFromTheLast(t *testing.T, s *subject) {
	sizes := []int{0, storage.MaxValue, storage.MaxValue, storage.MaxValue, 1, 3, 0, 3}
	var keys []storage.Key
	for i, size := range sizes {
		keys = append(keys, key(fmt.Sprint(i)))
		s.commit(storage.Put(keys[i], make([]byte, size)))
	}
	r := storage.Range{Partition: home, Backward: true}
	for maxBytes, want := range map[int]int{0: 1, 4: 1, 5: 2, 6: 3, 9: 3, 10: 4, math.MaxInt: len(keys)} {
		testutil.Equal(t, s.scans(r, maxBytes, reversed(keys)), want)
	}
	s.scansAll(r, 1<<20, reversed(keys))
}

// An index has groups side by side, and is read a page at a time in either direction while both ends of a group go.
func testPagesOfAnIndex(_ *testing.T, s *subject) {
	const count = 1500
	index := storage.Partition{Table: storage.Indexes, Name: "kind", Shard: 7}
	entries := func(group string, count int) []storage.Key {
		keys := make([]storage.Key, count)
		for i := range keys {
			keys[i] = storage.Key{Partition: index, ID: fmt.Sprintf("%s\x00%06d", group, i)}
		}
		return keys
	}
	group := entries("b", count)
	s.putAll(slices.Concat(entries("a", 70), group, entries("c", 70)))
	has := func(keys ...storage.Key) {
		r := storage.Range{Partition: index, AfterID: "b\x00", BeforeID: "b\x01", Limit: 64, Backward: true}
		s.scansAll(r, math.MaxInt, reversed(keys))
		s.lists(r, keys)
		r.Backward = false
		s.scansAll(r, math.MaxInt, keys)
	}
	has(group...)

	s.deleteAll(slices.Concat(group[:600], group[700:800], group[900:]))
	left := slices.Concat(group[600:700], group[800:900])
	has(left...)

	back := []storage.Key{group[0], group[300], group[750], group[900], group[count-1]}
	s.putAll(back)
	left = slices.SortedFunc(slices.Values(slices.Concat(left, back)), storage.Key.Compare)
	has(left...)

	s.deleteAll(left)
	has()
}

func (s *subject) deleteAll(keys []storage.Key) {
	s.t.Helper()
	for some := range slices.Chunk(keys, s.most(500)) {
		writes := make([]storage.Write, len(some))
		for i, key := range some {
			writes[i] = storage.Delete(key)
		}
		s.commit(writes...)
	}
}
