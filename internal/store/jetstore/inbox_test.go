package jetstore_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func send(name string, i int) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.Inboxes, Name: name}, ID: "inbox", Item: fmt.Sprintf("%06d", i)}
}

func sends(name string, n int) []storage.Key {
	keys := make([]storage.Key, n)
	for i := range keys {
		keys[i] = send(name, i)
	}
	return keys
}

func deleteAll(b storage.Backend, keys []storage.Key) {
	writes := make([]storage.Write, len(keys))
	for i, k := range keys {
		writes[i] = storage.Delete(k)
	}
	testutil.Must(commit(b, writes...))
}

func TestALongInboxIsNotListedForEachPage(t *testing.T) {
	t.Parallel()
	const count, page = 4000, 50
	s := loneStore(t)
	b, other := s.open(), s.open()
	want := sends("kind", count+1)
	putAll(b, want[:count])
	listed := countListed(s.js.Conn(), func() {})
	r := storage.Range{Partition: want[0].Partition, ID: "inbox", Limit: page}
	for i, some := range slices.Collect(slices.Chunk(want, page)) {
		testutil.Are(t, testutil.Must(b.Keys(ctx, r)), some...)
		if i == 10 {
			putAll(other, want[count:])
		}
		deleteAll(b, some)
	}
	testutil.Are(t, testutil.Must(b.Keys(ctx, r)))
	n := listed()
	if n > 20*count { // a page that takes a second lists them again, and so do the last few
		t.Errorf("%d subjects were listed for %d sends", n, count)
	}
}

// Each commit moves the first few sends to the end, so a page of one instant is full and has no gap.
func TestAPageOfALongInboxIsOfOneInstant(t *testing.T) {
	t.Parallel()
	const count, page, moved = 1500, 400, 20
	s := loneStore(t)
	b, writer := s.open(), s.open()
	putAll(b, sends("kind", count))
	var done atomic.Bool
	var moving sync.WaitGroup
	defer moving.Wait()
	defer done.Store(true)
	moving.Go(func() {
		for first := 0; !done.Load(); first += moved {
			var writes []storage.Write
			for i := first; i < first+moved; i++ {
				writes = append(writes, storage.Delete(send("kind", i)), storage.Put(send("kind", i+count), nil))
			}
			testutil.Must(commit(writer, writes...))
		}
	})
	for range 10 {
		got := testutil.Must(b.Keys(ctx, storage.Range{Partition: send("kind", 0).Partition, ID: "inbox", Limit: page}))
		first := testutil.Must(strconv.Atoi(got[0].Item))
		if len(got) != page || first%moved != 0 || got[page-1] != send("kind", first+page-1) {
			t.Fatalf("there are %d sends, from %s to %s", len(got), got[0].Item, got[len(got)-1].Item)
		}
	}
}

func TestTheNamesOfALargeTableFollowItsChangesWithoutAListing(t *testing.T) {
	t.Parallel()
	const count = 3000
	s := loneStore(t)
	b, other := s.open(), s.open()
	putAll(b, slices.Concat(sends("large", count), sends("emptied", 1), sends("thinned", 1)))
	testutil.Are(t, testutil.Must(b.Names(ctx, storage.Inboxes)), "emptied", "large", "thinned")
	listed := countListed(s.js.Conn(), func() {})

	putAll(other, []storage.Key{send("new", 0), send("thinned", 1)})
	testutil.Must(commit(b, put("lease", "")))
	testutil.Are(t, testutil.Must(b.Names(ctx, storage.Inboxes)), "emptied", "large", "new", "thinned")

	deleteAll(other, []storage.Key{send("emptied", 0), send("thinned", 1)})
	s.awaitMessages(count + 5) // with two sends, the lease, the identity and a mark
	eventually(t, func(ctx context.Context) error {
		names, err := b.Names(ctx, storage.Inboxes)
		if err == nil && !slices.Equal(names, []string{"large", "new", "thinned"}) {
			return fmt.Errorf("the names are %q", names)
		}
		return err
	})
	testutil.Equal(t, listed() < count, true)
}
