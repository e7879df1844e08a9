package storeclient_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// runSlow has the next hundred commits take so long each.
func runSlow(t *testing.T, costly bool, took time.Duration, test func(*testing.T, fixture)) {
	view := storetest.New(storage.NewMemory(), storage.Traits{Exclusive: true, CostlyCommits: costly})
	run(t, view, func(t *testing.T, f fixture) {
		for range 100 {
			f.store.Next(func(_ []storage.Write, apply func() error) error {
				time.Sleep(took)
				return apply()
			})
		}
		testutil.OK(t, f.Commit(ctx, put("large", strings.Repeat("x", 1<<20)))) // which opens the window
		f.setUp++
		test(t, f)
	})
}

func TestCallersThatComeBackShareACostlyCommit(t *testing.T) {
	for costly, want := range map[bool][]int{false: {2, 41, 41, 41, 41}, true: {2, 41, 81, 41}} {
		runSlow(t, costly, 4*time.Millisecond, func(t *testing.T, f fixture) {
			var callers sync.WaitGroup
			f.submit(nil, put("first", ""))
			for i := range 80 {
				callers.Go(func() {
					time.Sleep(time.Millisecond + time.Duration(i/40)*4*time.Millisecond) // half in each of two commits
					for range 2 {
						testutil.OK(t, f.Commit(ctx, put(strconv.Itoa(i), "")))
						time.Sleep(time.Millisecond)
					}
				})
			}
			callers.Wait()
			testutil.Are(t, f.sizes(), want...) // each with the lease's record
		})
	}
}

func TestTheWaitForCallersThatDoNotComeBackIsShort(t *testing.T) {
	for _, c := range []struct {
		group       int
		took, delay time.Duration
	}{{15, 4 * time.Millisecond, 0}, {16, 4 * time.Millisecond, 2 * time.Millisecond}, {16, time.Second, 5 * time.Millisecond}} {
		runSlow(t, true, c.took, func(t *testing.T, f fixture) {
			f.submit(nil, put("first", ""))
			synctest.Wait()
			var last <-chan error
			for i := range c.group {
				last = f.submit(nil, put(strconv.Itoa(i), ""))
			}
			testutil.OK(t, <-last)
			for _, want := range []time.Duration{c.delay + c.took, c.took} {
				testutil.Takes(t, want, func() { testutil.OK(t, f.Commit(ctx, put("next", ""))) })
			}
		})
	}
}

func TestABacklogOfFullGroupsIsCommittedWithoutDelay(t *testing.T) {
	const took = 4 * time.Millisecond
	runSlow(t, true, took, func(t *testing.T, f fixture) {
		f.submit(nil, put("first", ""))
		synctest.Wait()
		var last <-chan error
		for i := range 4 * 4096 {
			last = f.submit(nil, put(strconv.Itoa(i), ""))
		}
		testutil.Takes(t, 5*took, func() { testutil.OK(t, <-last) })
	})
}
