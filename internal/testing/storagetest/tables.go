package storagetest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// testEveryTable includes those that no release uses yet.
func testEveryTable(t *testing.T, s *subject) {
	var all []storage.Key
	for _, table := range storage.TablesBut(storage.Writers) { // where catchUp writes
		k := storage.Key{Partition: storage.Partition{Table: table, Name: "n", Shard: 3}, ID: "a"}
		testutil.Equal(t, slices.Contains(testutil.Must(s.Names(ctx, table)), k.Name), false)
		s.listsPartitions(k.Partition, nil)
		s.lists(storage.Range{Partition: k.Partition}, nil)
		all = append(all, k)
	}
	s.putAll(all)
	s.reopen()
	s.hasAll(all)
	for _, k := range all {
		s.listsPartitions(k.Partition, all)
		s.lists(storage.Range{Partition: k.Partition}, all)
	}
}

func testPurgeOfAJournal(_ *testing.T, s *subject) {
	journal := storage.Range{Partition: storage.Partition{Table: storage.Journals, Name: "workflow/order", Shard: 127}, ID: "key"}
	run := storage.Key{Partition: storage.Partition{Table: storage.Runs, Name: journal.Name, Shard: 1}, ID: "\x00\x06\xff\x00key"}
	all := []storage.Key{run}
	for i := range s.most(640) - 1 {
		all = append(all, storage.Key{Partition: journal.Partition, ID: journal.ID, Item: fmt.Sprintf("%04d", i)})
	}
	s.putAll(all)
	s.lists(journal, all)
	s.lists(storage.Range{Partition: run.Partition}, all)
	var purge []storage.Write
	for _, k := range all {
		purge = append(purge, storage.Delete(k))
	}
	s.commit(purge...)
	s.lists(journal, nil)
	s.lists(storage.Range{Partition: run.Partition}, nil)
}
