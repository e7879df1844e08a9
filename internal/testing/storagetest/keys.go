package storagetest

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// awkward are strings that an encoding of keys might confuse, cut short or put out of order. The first is empty.
var awkward = []string{
	"", "\x00", "\x00\x00", "\x00\x01", "\x00\xff", "\x01", "\t", "\r\n", " ", "%", "'", "*", "-", ".", "..", "/", "0", "=", ">",
	"A", "\\", "_", "a", "a\x00", "a\x00\x00", "a\x00b", "a b", "a.", "a.b", "aa", "ab", "a\xff", "b", "é", "\xc3", "\xff",
	"\xff\x00", "\xff\xff",
}

// stringsUpTo returns the awkward strings, and some of the greatest length.
func stringsUpTo(size int) []string {
	all := slices.Clone(awkward)
	for _, fill := range []string{"\x00", "\xff", "."} {
		almost := strings.Repeat(fill, size-1)
		all = append(all, almost, almost+fill, almost+"a")
	}
	return all
}

// listsPartitions checks Names and Shards, which may list more than all the keys have.
func (s *subject) listsPartitions(p storage.Partition, all []storage.Key) {
	s.t.Helper()
	names, err := s.Names(ctx, p.Table)
	testutil.OK(s.t, err)
	shards, err := s.Shards(ctx, p.Table, p.Name)
	testutil.OK(s.t, err)
	if !rising(names) || !rising(shards) {
		s.t.Fatalf("the names %q or the shards %v are out of order, or repeat", names, shards)
	}
	for _, k := range all {
		if k.Table == p.Table && (!slices.Contains(names, k.Name) || k.Name == p.Name && !slices.Contains(shards, k.Shard)) {
			s.t.Fatalf("the names %q or the shards %v leave out %s", names, shards, describe(k))
		}
	}
}

func rising[T cmp.Ordered](items []T) bool {
	return slices.IsSorted(items) && len(slices.Compact(slices.Clone(items))) == len(items)
}

func testAnyBytes(_ *testing.T, s *subject) {
	var all []storage.Key
	names, ids := stringsUpTo(storage.MaxName), stringsUpTo(storage.MaxID)[1:]
	for _, name := range names {
		for _, id := range []string{"\x00", "b", ".b"} {
			all = append(all, storage.Key{Partition: storage.Partition{Table: storage.MapValues, Name: name}, ID: id})
		}
	}
	for _, id := range ids {
		for _, item := range stringsUpTo(storage.MaxItem) {
			all = append(all, storage.Key{Partition: home, ID: id, Item: item})
		}
	}
	s.putAll(all)
	s.hasAll(all)
	for _, name := range names {
		p := storage.Partition{Table: storage.MapValues, Name: name}
		s.lists(storage.Range{Partition: p}, all)
		s.listsPartitions(p, all)
	}
	s.lists(storage.Range{Partition: home}, all)
	for _, id := range ids {
		s.lists(storage.Range{Partition: home, ID: id}, all)
		s.lists(storage.Range{Partition: home, AfterID: id, AfterItem: "\xff\xff", Limit: 20}, all)
	}
}

func testPartitions(_ *testing.T, s *subject) {
	var all []storage.Key
	for _, table := range storage.Tables {
		for _, name := range []string{"", "n"} {
			for _, shard := range []uint16{math.MaxUint16, 256, 255, 10, 9, 1, 0} {
				all = append(all, storage.Key{Partition: storage.Partition{Table: table, Name: name, Shard: shard}, ID: "a"})
			}
		}
	}
	s.putAll(all)
	s.hasAll(all)
	s.commit(storage.Delete(all[0]), storage.Delete(all[1]))
	for _, k := range all {
		s.lists(storage.Range{Partition: k.Partition}, all[2:])
		s.listsPartitions(k.Partition, all[2:])
	}
}

func testRanges(t *testing.T, s *subject) {
	var all []storage.Key
	for _, shard := range []uint16{home.Shard - 1, home.Shard, home.Shard + 1} {
		for _, id := range []string{"d", "bb", "b"} {
			for _, item := range []string{"3", "1", ""} {
				all = append(all, storage.Key{Partition: storage.Partition{Table: home.Table, Name: home.Name, Shard: shard}, ID: id, Item: item})
			}
		}
	}
	deleted := []storage.Key{key("a"), {Partition: home, ID: "b", Item: "2"}, key("c")} // which must not count towards a limit
	s.putAll(slices.Concat(all, deleted))
	for _, k := range deleted {
		s.commit(storage.Delete(k))
	}
	for _, id := range []string{"", "b", "c", "d"} {
		for _, afterID := range []string{"", "a", "b", "c", "d", "e"} {
			for _, afterItem := range []string{"", "1", "2", "3"} {
				for _, limit := range []int{0, 1, 3, 100} {
					s.lists(storage.Range{Partition: home, ID: id, AfterID: afterID, AfterItem: afterItem, Limit: limit}, all)
				}
			}
		}
	}
	for _, id := range []string{"", "b", "d"} {
		for _, beforeID := range []string{"a", "b", "b\x00", "bb", "c", "d", "e"} {
			s.lists(storage.Range{Partition: home, ID: id, BeforeID: beforeID}, all)
			s.lists(storage.Range{Partition: home, ID: id, AfterID: "b", AfterItem: "1", BeforeID: beforeID, Limit: 2}, all)
		}
	}

	// Paging goes on past a key that has been deleted meanwhile.
	var paged []storage.Key
	for r := (storage.Range{Partition: home, Limit: 2}); len(paged) <= len(all); {
		page, err := s.Keys(ctx, r)
		testutil.OK(t, err)
		if len(page) == 0 {
			break
		}
		paged, r = append(paged, page...), r.After(page[len(page)-1])
		s.commit(storage.Delete(page[len(page)-1]))
	}
	all = slices.DeleteFunc(all, func(k storage.Key) bool { return k.Partition != home })
	testutil.Are(t, paged, slices.SortedFunc(slices.Values(all), storage.Key.Compare)...)
}
