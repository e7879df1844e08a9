package jetstore_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// countListed counts the subjects that the server lists for a connection, and calls each after every answer.
func countListed(conn *nats.Conn, each func()) func() int {
	var listed atomic.Int64
	sub := testutil.Must(conn.Subscribe("_INBOX.*.*.answer", func(msg *nats.Msg) {
		var info struct {
			State struct{ Subjects map[string]int }
		}
		if json.Unmarshal(msg.Data, &info) == nil {
			listed.Add(int64(len(info.State.Subjects)))
			each()
		}
	}))
	_ = sub.SetPendingLimits(-1, -1)
	return func() int {
		handled := make(chan struct{})
		_, _ = conn.Flush(), conn.Barrier(func() { close(handled) })
		<-handled
		return int(listed.Swap(0))
	}
}

func TestALargePartitionIsListedOnceForAllItsPages(t *testing.T) {
	t.Parallel()
	const count = 20_000
	s := loneStore(t)
	b, other := s.open(), s.open()
	want := make([]storage.Key, count)
	for i := range want {
		want[i] = key(fmt.Sprintf("%05d", i))
	}
	putAll(b, want)
	short, cutShort := context.WithCancel(ctx)
	var answers atomic.Int64
	var armed atomic.Bool
	listed := countListed(s.js.Conn(), func() {
		if armed.Load() && answers.Add(1) == 100 {
			cutShort()
		}
	})

	testutil.Equal(t, slices.Contains(testutil.Must(b.Shards(ctx, home.Table, home.Name)), home.Shard), true)
	testutil.Are(t, testutil.Must(b.Shards(ctx, storage.Inboxes, home.Name)))
	testutil.Are(t, testutil.Must(b.Keys(ctx, storage.Range{Partition: storage.Partition{Table: storage.Writers}})))
	testutil.Equal(t, listed() < count/20, true)

	armed.Store(true)
	r := storage.Range{Partition: home, Limit: 2000}
	_, _ = b.Keys(short, r) // whose work is not lost
	var got []storage.Key
	for i := 0; ; i++ {
		if i < 5 { // ahead of the page, by another node
			added, deleted := key(fmt.Sprintf("%05d+", 10_000+i)), key(fmt.Sprintf("%05d", 15_000+i))
			writes := []storage.Write{storage.Put(added, nil), storage.Delete(deleted)}
			for j := 0; i == 3 && j < 20; j++ { // more than one answer holds
				writes = slices.Insert(writes, 0, storage.Put(want[j], make([]byte, storage.MaxValue)))
			}
			testutil.Must(commit(other, writes...))
			testutil.Must(commit(b, storage.Put(storage.Key{Partition: storage.Partition{Table: storage.Writers}, ID: "b"}, nil)))
			want = append(slices.DeleteFunc(want, func(k storage.Key) bool { return k == deleted }), added)
		}
		page := testutil.Must(b.Keys(ctx, r))
		if len(page) == 0 {
			break
		}
		got, r = append(got, page...), r.After(page[len(page)-1])
	}
	slices.SortFunc(want, storage.Key.Compare)
	testutil.Equal(t, slices.Equal(got, want), true)
	if n := listed(); n < count || n > count*5/4 {
		t.Errorf("%d subjects were listed for %d keys", n, count)
	}
	testutil.Are(t, testutil.Must(b.Names(ctx, home.Table)), home.Name)
}

// A direct get answers for 1,024 subjects at most. Each commit here moves the first item to the end.
func TestALongInboxIsOfOneInstant(t *testing.T) {
	t.Parallel()
	const items = 1500
	s := loneStore(t)
	b, writer := s.open(), s.open()
	item := func(i int) storage.Key {
		return storage.Key{Partition: home, ID: "inbox", Item: fmt.Sprintf("%06d", i)}
	}
	keys := make([]storage.Key, items)
	for i := range keys {
		keys[i] = item(i)
	}
	putAll(b, keys)
	var done atomic.Bool
	var moving sync.WaitGroup
	defer moving.Wait()
	defer done.Store(true)
	moving.Go(func() {
		for i := 0; !done.Load(); i++ {
			testutil.Must(commit(writer, storage.Delete(item(i)), storage.Put(item(i+items), nil)))
		}
	})
	for range 5 {
		got := testutil.Must(b.Keys(ctx, storage.Range{Partition: home, ID: "inbox"}))
		var first int
		testutil.Must(fmt.Sscan(strings.TrimLeft(got[0].Item, "0")+" 0", &first))
		if len(got) != items || got[items-1] != item(first+items-1) {
			t.Fatalf("there are %d items, from %s to %s", len(got), got[0].Item, got[len(got)-1].Item)
		}
	}
}
