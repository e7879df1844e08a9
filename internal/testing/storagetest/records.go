package storagetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var home = storage.Partition{Table: storage.Entities, Name: "kind", Shard: 7}

func key(id string) storage.Key { return storage.Key{Partition: home, ID: id} }

func put(id, value string) storage.Write { return storage.Put(key(id), []byte(value)) }

func numbered(n int) []storage.Key {
	keys := make([]storage.Key, n)
	for i := range keys {
		keys[i] = key(strconv.Itoa(i))
	}
	return keys
}

func describe(keys ...storage.Key) (text []byte) {
	for _, k := range keys {
		text = fmt.Appendf(text, "[%c %q %d %q %q]", k.Table, k.Name, k.Shard, k.ID, k.Item)
	}
	return text
}

func testEmpty(t *testing.T, s *subject) {
	traits := s.Traits()
	if traits.Name == "" || traits.GroupWrites < 0 || traits.Exclusive && traits.Lags {
		t.Errorf("the traits are %+v", traits)
	}
	s.lacks(key("a"))
	testutil.Equal(t, s.get(key("a")).Version, 0)
	s.getAll(nil)
	s.lists(storage.Range{Partition: home}, nil)
	s.lists(storage.Range{Partition: home, ID: "a"}, nil)
	s.listsPartitions(home, nil)
	testutil.Equal(t, s.sweep() < 0, true)
	s.commit(storage.Delete(key("a")))
	s.lacks(key("a"))
	testutil.Equal(t, s.Traits(), traits)
}

func testGetKeepsOrder(t *testing.T, s *subject) {
	s.commit(put("a", "1"), put("b", "2"))
	var got []string
	for _, record := range s.getAll([]storage.Key{key("b"), key("none"), key("a"), key("b")}) {
		got = append(got, fmt.Sprintf("%v %s", record.Found, record.Value))
	}
	testutil.Are(t, got, "true 2", "false ", "true 1", "true 2")
}

func testValues(_ *testing.T, s *subject) {
	largest := make([]byte, storage.MaxValue)
	_, _ = rand.NewChaCha8([32]byte{}).Read(largest)
	longest := storage.Key{
		Partition: storage.Partition{Table: storage.Entities, Name: string(largest[:storage.MaxName])},
		ID:        string(largest[:storage.MaxID]), Item: string(largest[:storage.MaxItem]),
	}
	for _, value := range [][]byte{nil, {0}, largest, {}, []byte("\xff\r\n\r\n")} {
		s.commit(storage.Put(key("a"), value), storage.Put(longest, value))
		s.has(key("a"), string(value))
		s.has(longest, string(value))
		s.lists(storage.Range{Partition: home}, []storage.Key{key("a")})
	}
}

func testValuesAreCopied(t *testing.T, s *subject) {
	value := []byte("first")
	s.commit(storage.Put(key("a"), value))
	clear(value)
	twice := s.getAll([]storage.Key{key("a"), key("a")})
	clear(twice[0].Value)
	s.has(key("a"), "first")
	for range 5 {
		s.commit(put("a", "later"))
	}
	testutil.OK(t, s.Close())
	testutil.Equal(t, string(twice[1].Value), "first")
}

func testVersions(t *testing.T, s *subject) {
	seen := map[uint64]bool{}
	fresh := func(version uint64) {
		t.Helper()
		if version == 0 || seen[version] {
			t.Errorf("the version is %d after %v", version, seen)
		}
		seen[version] = true
	}
	for range 3 {
		version := s.commit(put("m", "same"), put("a", ""), put("z", "")) // the first is not the first in order
		testutil.Equal(t, s.get(key("m")).Version, version)
		fresh(version)
		s.commit(put("a", ""), put("m", "same"))
		version = s.get(key("m")).Version
		fresh(version)
		s.commit(put("a", "other"))
		testutil.Equal(t, s.get(key("m")).Version, version)
		s.commit(storage.Delete(key("m")), storage.Delete(key("a")), storage.Delete(key("z")))
		if version := s.get(key("m")).Version; version != 0 {
			fresh(version)
		}
		s.reopen()
	}
}

func (s *subject) conflicts(writes ...storage.Write) {
	s.t.Helper()
	testutil.Is(s.t, testutil.Err(s.Commit(ctx, writes)), storage.ErrConflict)
}

func testConditions(_ *testing.T, s *subject) {
	a := key("a")
	s.conflicts(put("a", "").If(1))
	s.conflicts(storage.Delete(a).If(1))
	s.commit(storage.Delete(key("never")).If(0))
	first := s.commit(put("a", "1").If(0))
	s.conflicts(put("a", "").If(0))
	s.conflicts(put("a", "").If(first + 1))
	s.conflicts(storage.Delete(a).If(0))
	second := s.commit(put("a", "2").If(first))
	s.conflicts(put("a", "").If(first))
	s.conflicts(storage.Delete(a).If(first))
	s.has(a, "2")

	s.commit(storage.Delete(a).If(second))
	s.lacks(a)
	s.conflicts(put("a", "").If(second))
	s.commit(put("a", "3").If(s.get(a).Version))
	s.conflicts(put("a", "").If(first))
	s.conflicts(put("a", "").If(second))
	s.has(a, "3")
}

func testConflictAppliesNothing(t *testing.T, s *subject) {
	elsewhere := storage.Key{Partition: storage.Partition{Table: storage.Inboxes, Name: "other", Shard: 1}, ID: "x", Item: "y"}
	stale := s.commit(put("guard", "old"))
	current := s.commit(put("guard", "new"))
	kept := s.commit(put("kept", "old"), put("doomed", "old"))
	others := []storage.Write{put("kept", "new").If(kept), storage.Delete(key("doomed")), storage.Put(elsewhere, []byte("new"))}
	for at := range len(others) + 1 {
		s.conflicts(slices.Insert(slices.Clone(others), at, put("guard", "newer").If(stale))...)
		s.has(key("guard"), "new")
		s.has(key("kept"), "old")
		s.has(key("doomed"), "old")
		s.lacks(elsewhere)
		s.lists(storage.Range{Partition: elsewhere.Partition}, nil)
		testutil.Equal(t, s.get(key("kept")).Version, kept)
	}
	s.commit(append(others, put("guard", "newer").If(current))...)
	s.has(key("guard"), "newer")
	s.has(key("kept"), "new")
	s.lacks(key("doomed"))
	s.has(elsewhere, "new")
}

func testLargeCommit(_ *testing.T, s *subject) {
	keys := numbered(s.most(4097)) // the client's largest group, and its lease
	writes := make([]storage.Write, len(keys))
	for i, key := range keys {
		writes[i] = storage.Put(key, describe(key))
	}
	last := &writes[len(writes)-1]
	*last = last.If(1)
	s.conflicts(writes...)
	s.lists(storage.Range{Partition: home}, nil)
	*last = last.If(0)
	s.commit(writes...)
	s.hasAll(keys)
	s.lists(storage.Range{Partition: home}, keys)

	large := string(make([]byte, storage.MaxValue)) // and its most bytes
	writes = writes[:s.most(9)]
	for i := range writes {
		writes[i].Value = []byte(large)
	}
	s.commit(writes...)
	for _, w := range writes {
		s.has(w.Key, large)
	}
}
