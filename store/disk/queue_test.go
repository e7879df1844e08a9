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
	check := func() (n int) {
		var keys []storage.Key
		for _, entry := range testutil.Must(s.Backend().Scan(ctx, storage.Range{Partition: home}, 1<<20)).Entries {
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
	for range 2 {
		readers.Go(func() {
			for !t.Failed() && check() < len(commits)-1 {
				runtime.Gosched()
			}
		})
	}
	for _, writes := range commits[1:] {
		commit(t, s, writes...)
		check()
	}
	readers.Wait()
	testutil.OK(t, s.Close())
}
