package disk_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/disk"
)

func queued(sender, i int) storage.Key {
	return storage.Key{Partition: home, ID: "inbox", Item: fmt.Sprintf("%d-%06d", sender, i)}
}

func TestListingDoesNotStepOverAllThatWasEverThere(t *testing.T) {
	s := open(t, t.TempDir())
	const senders, each, rounds = 3, 20, 150
	for round := range rounds {
		writes := []storage.Write{storage.Put(key(0), nil)}
		for sender := range senders {
			for i := round * each; i < (round+1)*each; i++ {
				writes = append(writes, storage.Put(queued(sender, i+each), nil), storage.Delete(queued(sender, i)))
			}
		}
		commit(t, s, writes...)
		steps := testutil.Must(disk.StepsToList(s, storage.Range{Partition: home}))
		if steps < senders*each || steps > 10*senders*each {
			t.Fatalf("listing %d records took %d steps in round %d", senders*each, steps, round)
		}
	}
}

func TestAPageOfAnIndexCostsByItsSize(t *testing.T) {
	const count, each, limit = 12_000, 100, 64
	entry := func(i int) storage.Key { return storage.Key{Partition: home, ID: fmt.Sprintf("group%06d", i)} }
	for _, backward := range []bool{false, true} {
		s := open(t, t.TempDir())
		var writes []storage.Write
		for i := range count {
			writes = append(writes, storage.Put(entry(i), nil))
		}
		commit(t, s, writes...)
		page := storage.Range{Partition: home, AfterID: "group", BeforeID: "grouq", Limit: limit, Backward: backward}
		for gone := 0; gone+each < count/2; gone += each {
			writes = nil
			for i := gone; i < gone+each; i++ {
				writes = append(writes, storage.Delete(entry(i)), storage.Delete(entry(count-1-i)))
			}
			commit(t, s, writes...)
			steps := testutil.Must(disk.StepsToList(s, page))
			if steps < limit || steps > 10*(limit+each) {
				t.Fatalf("with %d gone at each end, %+v took %d steps", gone+each, page, steps)
			}
		}

		// The other end's tombstones are passed once, and the gap then serves both directions.
		page.Limit = 0
		testutil.Equal(t, len(testutil.Must(s.Backend().Keys(ctx, page))), 2*each)
		for _, page.Backward = range []bool{false, true} {
			steps := testutil.Must(disk.StepsToList(s, page))
			if steps > 10*2*each {
				t.Fatalf("%+v took %d steps", page, steps)
			}
		}
	}
}

// Each commit puts its number beside the keys, so that a scan says which state it must show.
func TestListingsAreRightWhileKeysComeAndGo(t *testing.T) {
	s := openOn(t, vfs.NewMem())
	random := rand.New(rand.NewPCG(3, 3))
	var commits [][]storage.Write
	var states [][]storage.Key
	var present [400]bool
	for n := range 1500 / min(stride(), 4) {
		writes := []storage.Write{storage.Put(key(0), fmt.Append(nil, n))}
		from := random.IntN(len(present))
		for i := from; i < min(from+60, len(present)); i++ {
			present[i] = random.IntN(40) == 0
			writes = append(writes, storage.Write{Key: queued(0, i), Delete: !present[i]})
		}
		var state []storage.Key
		for i := range present {
			if present[i] {
				state = append(state, queued(0, i))
			}
		}
		commits = append(commits, writes)
		states = append(states, append(state, key(0)))
	}
	check := func(backward bool) (n int) {
		entries := testutil.Must(s.Backend().Scan(ctx, storage.Range{Partition: home, Backward: backward}, 1<<20)).Entries
		if backward {
			slices.Reverse(entries)
		}
		var keys []storage.Key
		for _, entry := range entries {
			keys = append(keys, entry.Key)
			n, _ = strconv.Atoi(string(entry.Value))
		}
		if !slices.Equal(keys, states[n]) {
			t.Errorf("after commit %d the keys are %v, and not %v", n, keys, states[n])
		}
		return n
	}
	commit(t, s, commits[0]...)
	var readers sync.WaitGroup
	for _, backward := range []bool{false, true} {
		readers.Go(func() {
			for !t.Failed() && check(backward) < len(commits)-1 {
				runtime.Gosched()
			}
		})
	}
	for n, writes := range commits[1:] {
		commit(t, s, writes...)
		check(n%2 == 0)
	}
	readers.Wait()
	testutil.OK(t, s.Close())
}
