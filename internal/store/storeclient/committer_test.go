package storeclient_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func refuse([]storage.Write, func() error) error { return storage.ErrRefused }

func TestWhatQueuesIsOneCommitWithTheLastWriteOfEachKey(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		resume := f.stall()
		outcomes := []<-chan error{
			f.submit(nil, put("a", "1"), put("b", "1")), f.submit(nil, put("a", "2")), f.submit(nil, storage.Delete(key("b"))),
		}
		resume()
		for _, outcome := range outcomes {
			testutil.OK(t, <-outcome)
		}
		testutil.Are(t, f.sizes(), 2, 3)
		testutil.Equal(t, f.value("a"), "2")
		testutil.Equal(t, f.record("b").Found, false)
	})
}

func TestAGroupIsBoundedInBytes(t *testing.T) {
	run(t, exclusive(), func(t *testing.T, f fixture) {
		resume, large := f.stall(), strings.Repeat("v", 512<<10)
		for i := range 20 {
			f.submit(nil, put(strconv.Itoa(i), large))
		}
		resume()
		synctest.Wait()
		testutil.Are(t, f.sizes(), 2, 17, 5)
	})
}

func TestConflictsWithinAGroup(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		testutil.OK(t, f.Commit(ctx, put("taken", "old"), put("covered", "old")))
		resume := f.stall()
		first, second := f.submit(nil, put("a", "first").If(0)), f.submit(nil, put("a", "second").If(0))
		stale := f.submit(nil, put("taken", "new").If(0), put("with it", "new"))
		hidden, over := f.submit(nil, put("covered", "stale").If(0)), f.submit(nil, put("covered", "plain"))
		resume()
		testutil.OK(t, errors.Join(<-first, <-over))
		for _, outcome := range []<-chan error{second, stale, hidden} {
			testutil.Is(t, <-outcome, storage.ErrConflict)
		}
		testutil.Are(t, []string{f.value("a"), f.value("taken"), f.value("with it"), f.value("covered")}, "first", "old", "", "plain")
	})
}

func TestAChainEndsWithItsFirstFailure(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		chain := &storeclient.Chain{Lease: f.Lease()}
		resume := f.stall()
		var order testutil.List[int]
		for i := range 5 {
			f.Submit(&storeclient.Change{Chain: chain, Writes: []storage.Write{put("a", strconv.Itoa(i))}, Done: func(error) { order.Add(i) }})
			f.submit(nil, put("stall", "").If(0)) // a conflict, which splits the group
		}
		resume()
		synctest.Wait()
		testutil.Are(t, order.All(), 0, 1, 2, 3, 4)

		f.store.Next(refuse)
		testutil.Is(t, <-f.submit(chain, put("a", "refused")), storage.ErrRefused)
		testutil.Is(t, <-f.submit(chain, put("a", "built on that")), storage.ErrRefused)
		testutil.OK(t, <-f.submit(&storeclient.Chain{Lease: f.Lease()}, put("b", "")))

		over, end := context.WithCancel(ctx)
		end()
		testutil.Is(t, <-f.submit(&storeclient.Chain{Lease: &storeclient.Lease{Context: over}}, put("a", "late")), storeclient.ErrLeaseLost)
		testutil.Equal(t, f.value("a"), "4")
	})
}

func TestACallerThatGivesUp(t *testing.T) {
	run(t, exclusive(), func(t *testing.T, f fixture) {
		f.store.Next(storetest.Slow(time.Minute))
		testutil.Is(t, f.Commit(testutil.Within(t, ctx, time.Second), put("sent", "")), storeclient.ErrUnknown)
		testutil.Equal(t, f.Commit(testutil.Within(t, ctx, time.Second), put("queued", "")), context.DeadlineExceeded)
		testutil.OK(t, f.Commit(ctx, put("last", "")))
		testutil.Are(t, []bool{f.record("sent").Found, f.record("queued").Found}, true, false)
	})
}

func TestCloseWaitsForAcceptedChanges(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		time.AfterFunc(time.Second, f.stall())
		queued := f.submit(nil, put("a", "1"))
		testutil.OK(t, f.rt.Close(ctx))
		testutil.OK(t, <-queued)
		testutil.Is(t, f.Lease().Context.Err(), context.Canceled)
		testutil.Is(t, f.Commit(ctx, put("a", "2")), context.Canceled)
		testutil.Is(t, testutil.Err(f.Get(ctx, key("a"))), context.Canceled)
		testutil.Equal(t, f.value("a"), "1")
	})
}

func TestNoCommitIsLargerThanTheBackendAllows(t *testing.T) {
	view := storetest.New(storage.NewMemory(), storage.Traits{Exclusive: true, GroupWrites: 10})
	run(t, view, func(t *testing.T, f fixture) {
		f.store.Next(func([]storage.Write, func() error) error { // so that the store's own record is still to come
			time.Sleep(time.Second)
			return storage.ErrRefused
		})
		f.submit(nil, put("refused", ""))
		synctest.Wait()
		var last <-chan error
		for i := range 30 {
			last = f.submit(nil, put(strconv.Itoa(i), ""))
		}
		testutil.OK(t, <-last)
		for _, writes := range f.store.Commits() {
			testutil.Equal(t, len(writes) <= 10, true)
		}
		testutil.Equal(t, slices.Max(f.sizes()), 10)
	})
}
