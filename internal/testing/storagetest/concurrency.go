package storagetest

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// number returns what a record holds, or zero if there is none.
func number(record storage.Record) int {
	n, _ := strconv.Atoi(string(record.Value))
	return n
}

func testCompareAndSet(t *testing.T, s *subject) {
	const writers, each = 4, 10
	increment := func(b storage.Backend) error {
		records, err := b.Get(ctx, []storage.Key{key("count")})
		if err != nil {
			return err
		}
		next := strconv.Itoa(number(records[0]) + 1)
		_, err = b.Commit(ctx, []storage.Write{put("count", next).If(records[0].Version), put(next, "")})
		return err
	}
	backends := []*subject{s, s.peer()}
	var running sync.WaitGroup
	for i := range writers {
		running.Go(func() {
			for done := 0; done < each; {
				if err := increment(backends[i%2]); err == nil {
					done++
				} else if !errors.Is(err, storage.ErrConflict) {
					t.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	s.catchUp()
	s.has(key("count"), strconv.Itoa(writers*each))
	s.lists(storage.Range{Partition: home}, append(numbered(writers*each + 1)[1:], key("count")))
}

// whileReading calls read over and over on a few goroutines, until write returns.
func whileReading(t *testing.T, read func() error, write func()) {
	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	for range 2 {
		readers.Go(func() {
			for last := false; !last; {
				last = done.Load()
				if err := read(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	write()
}

// Each commit moves all of an ID's items, to the other end of its range.
func testRangeWithIDIsOneInstant(t *testing.T, s *subject) {
	items := s.most(40) / 2
	item := func(round, i int) storage.Key {
		return storage.Key{Partition: home, ID: "inbox", Item: string([]byte{byte(round % 2), byte(round), byte(i)})}
	}
	writer := s.peer()
	move := func(round int) {
		var writes []storage.Write
		for i := range items {
			writes = append(writes, storage.Delete(item(round-1, i)), storage.Put(item(round, i), nil))
		}
		writer.commit(writes...)
	}
	move(1)
	s.catchUp()
	whileReading(t, func() error {
		keys, err := s.Keys(ctx, storage.Range{Partition: home, ID: "inbox"})
		if err == nil && (len(keys) != items || keys[0].Item[:2] != keys[items-1].Item[:2]) {
			return errors.New("a range has part of a commit: " + string(describe(keys...)))
		}
		return err
	}, func() {
		for round := 2; round < 40; round++ {
			move(round)
		}
	})
}

func testReadsSeeReturnedCommits(t *testing.T, s *subject) {
	var returned atomic.Int64
	whileReading(t, func() error {
		least := int(returned.Load())
		records, err := s.Get(ctx, []storage.Key{key("last")})
		if err != nil {
			return err
		}
		keys, err := s.Keys(ctx, storage.Range{Partition: home, ID: "each"})
		if err == nil && (number(records[0]) < least || len(keys) < least) {
			return errors.New("a read has missed commit " + strconv.Itoa(least))
		}
		return err
	}, func() {
		for i := 1; i <= 40; i++ {
			s.commit(put("last", strconv.Itoa(i)), storage.Put(storage.Key{Partition: home, ID: "each", Item: strconv.Itoa(i)}, nil))
			returned.Store(int64(i))
		}
	})
}

func testSecondBackend(t *testing.T, s *subject) {
	if s.Traits().Exclusive {
		t.Skip("the store is exclusive")
	}
	other := s.another()
	for i, k := range numbered(10) {
		stale := s.commit(put("a", "mine"))
		other.commit(put("a", "theirs").If(stale), storage.Put(k, nil))
		s.conflicts(put("a", "late").If(stale))
		s.catchUp()
		s.has(key("a"), "theirs")
		s.lists(storage.Range{Partition: home}, append(numbered(i+1), key("a")))
	}
	testutil.OK(t, other.Close())
	s.commit(put("a", "alone"))
}
