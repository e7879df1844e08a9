package storagetest

import (
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func testReopen(t *testing.T, s *subject) {
	keys, traits := numbered(100), s.Traits()
	s.putAll(keys)
	version := s.commit(put("0", ""), storage.Delete(keys[1]))
	s.reopen()
	testutil.Equal(t, s.Traits(), traits)
	s.has(keys[0], "")
	s.lacks(keys[1])
	s.hasAll(keys[2:])
	s.lists(storage.Range{Partition: home}, append(keys[2:], keys[0]))
	s.listsPartitions(home, keys)
	testutil.Equal(t, s.get(keys[0]).Version, version)
	s.commit(put("0", "again").If(version))
}

func testAfterClose(t *testing.T, s *subject) {
	s.commit(put("a", "before"))
	testutil.OK(t, s.Close())
	testutil.OK(t, s.Close())
	for call, err := range map[string]error{
		"Get":    testutil.Err(s.Get(ctx, []storage.Key{key("a")})),
		"Keys":   testutil.Err(s.Keys(ctx, storage.Range{Partition: home})),
		"Scan":   testutil.Err(s.Scan(ctx, storage.Range{Partition: home}, 1)),
		"Shards": testutil.Err(s.Shards(ctx, home.Table, home.Name)),
		"Names":  testutil.Err(s.Names(ctx, home.Table)),
		"Commit": testutil.Err(s.Commit(ctx, []storage.Write{put("b", "after")})),
	} {
		if (err == nil) != s.config.OutlivesClose {
			t.Errorf("after Close, %s returns %v", call, err)
		}
	}
	if next, err := s.Sweep(ctx); err == nil && next >= 0 { // a store that never sweeps may still say so
		t.Errorf("after Close, the next sweep is in %v", next)
	}
	first := s.Backend
	s.reopen()
	testutil.OK(t, first.Close()) // which must not harm its successor
	s.has(key("a"), "before")
	testutil.Equal(t, s.get(key("b")).Found, s.config.OutlivesClose)
}

// A commit that Close overlaps either completes or is never applied, since Close waits for those under way.
func testCloseDuringCalls(t *testing.T, s *subject) {
	const writers, most = 4, 500
	var committed testutil.List[storage.Key]
	var started, running sync.WaitGroup
	for writer := range writers {
		started.Add(1)
		running.Go(func() {
			start := sync.OnceFunc(started.Done)
			defer start()
			for i := range most {
				k := storage.Key{Partition: home, ID: strconv.Itoa(writer), Item: strconv.Itoa(i)}
				if _, err := s.Commit(ctx, []storage.Write{storage.Put(k, describe(k))}); err != nil {
					return
				}
				committed.Add(k)
				start()
				if records, err := s.Get(ctx, []storage.Key{k}); err == nil && !records[0].Found {
					t.Errorf("%s is missing", describe(k))
				}
			}
		})
	}
	started.Wait()
	var second error
	running.Go(func() { second = s.Close() })
	first := s.Close()
	running.Wait()
	testutil.OK(t, errors.Join(first, second))
	s.reopen()
	testutil.Equal(t, len(committed.All()) >= writers, true)
	s.hasAll(committed.All())
	s.lists(storage.Range{Partition: home}, committed.All())
}
