package storagetest

import (
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// model is what a store should hold after random commits.
type model struct {
	*subject
	name     string // each run has names of its own, so that all can share a store
	records  map[storage.Key]storage.Write
	versions map[storage.Key][]uint64 // all that Get has given, the current one last
	wasFound map[storage.Key]bool     // at the last check
}

func testModel(t *testing.T, s *subject) {
	runs := 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		m := &model{
			subject: &subject{Backend: s.Backend, t: t}, name: strconv.Itoa(runs) + "a",
			records: map[storage.Key]storage.Write{}, versions: map[storage.Key][]uint64{}, wasFound: map[storage.Key]bool{},
		}
		for range rapid.IntRange(1, 8).Draw(t, "commits") {
			m.commitSome(t)
			m.lists(m.drawRange(t), slices.Collect(maps.Keys(m.records)))
		}
		m.check(slices.SortedFunc(maps.Keys(m.versions), storage.Key.Compare), false)
		m.listsPartitions(m.drawKey(t).Partition, slices.Collect(maps.Keys(m.records)))
	})
}

// Few enough that keys meet often.
var (
	someIDs   = rapid.SampledFrom([]string{"a", "a\x00", "a.b", "\xff"})
	someItems = rapid.SampledFrom([]string{"", "\x00", "b"})
)

func (m *model) drawKey(t *rapid.T) storage.Key {
	p := rapid.SampledFrom([]storage.Partition{
		{Table: storage.Inboxes, Name: m.name}, {Table: storage.Inboxes, Name: m.name, Shard: 256},
		{Table: storage.Inboxes, Name: m.name + "\x00"}, {Table: storage.Due, Name: m.name},
	}).Draw(t, "partition")
	return storage.Key{Partition: p, ID: someIDs.Draw(t, "id"), Item: someItems.Draw(t, "item")}
}

func (m *model) drawRange(t *rapid.T) storage.Range {
	k := m.drawKey(t)
	r := storage.Range{Partition: k.Partition, Limit: rapid.IntRange(0, 3).Draw(t, "limit")}
	if rapid.Bool().Draw(t, "after") {
		r = r.After(k)
	}
	if rapid.Bool().Draw(t, "one ID") {
		r.ID = someIDs.Draw(t, "ID")
	}
	if rapid.Bool().Draw(t, "before") {
		r.BeforeID = someIDs.Draw(t, "before ID")
	}
	r.Backward = rapid.Bool().Draw(t, "backward")
	return r
}

// history begins with zero, the version of a key that was never written.
func (m *model) history(k storage.Key) []uint64 { return append([]uint64{0}, m.versions[k]...) }

func (m *model) version(k storage.Key) uint64 { return m.history(k)[len(m.versions[k])] }

func (m *model) commitSome(t *rapid.T) {
	keys := rapid.SliceOfNDistinct(rapid.Custom(m.drawKey), 1, m.most(6), rapid.ID).Draw(t, "keys")
	var writes []storage.Write
	holds := true
	for _, k := range keys {
		w := storage.Put(k, rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "value"))
		switch rapid.IntRange(0, 3).Draw(t, "kind") {
		case 1:
			w = storage.Delete(k)
		case 2:
			w.TTL = time.Hour
		}
		if rapid.Bool().Draw(t, "conditional") {
			w = w.If(rapid.SampledFrom(m.history(k)).Draw(t, "version"))
			holds = holds && w.Version == m.version(k)
		}
		writes = append(writes, w)
	}
	if !holds {
		m.conflicts(writes...)
		m.check(keys, false)
		return
	}
	version := m.commit(writes...)
	for _, w := range writes {
		m.records[w.Key] = w
		if w.Delete {
			delete(m.records, w.Key)
		}
	}
	m.check(keys, true)
	if !writes[0].Delete {
		testutil.Equal(t, version, m.version(keys[0]))
	}
}

// check compares records with the model, and learns the versions of those that have just been written.
func (m *model) check(keys []storage.Key, written bool) {
	for i, got := range m.getAll(keys) {
		k := keys[i]
		want, found := m.records[k]
		if got.Found != found || string(got.Value) != string(want.Value) || (got.TTL > 0) != (want.TTL > 0) {
			m.t.Fatalf("under %s: got %+v, want %+v", describe(k), got, want)
		}
		switch {
		case !written:
			testutil.Equal(m.t, got.Version, m.version(k))
		case !found && got.Version == m.version(k) && !m.wasFound[k]: // deleting nothing need not count as a write
		case (found || got.Version != 0) && slices.Contains(m.history(k), got.Version):
			m.t.Fatalf("%s has version %d after %v", describe(k), got.Version, m.history(k))
		default:
			m.versions[k] = append(m.versions[k], got.Version)
		}
		m.wasFound[k] = found
	}
}
