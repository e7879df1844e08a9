package storeclient_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// The writes here are conditional, so one that is applied twice gives a conflict.

func TestACommitWhoseReplyIsLostSucceeds(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		f.store.Next(storetest.LoseReply)
		testutil.OK(t, f.Commit(ctx, put("a", "1").If(0)))
		testutil.OK(t, f.Commit(ctx, put("b", "1")))
		testutil.Are(t, f.sizes(), 2, 2)
	})
}

func TestAFailureIsFinalOnAnExclusiveStore(t *testing.T) {
	run(t, exclusive(), func(t *testing.T, f fixture) {
		f.store.Next(storetest.Fail)
		testutil.Equal(t, f.Commit(ctx, put("a", "1")), storetest.ErrInjected)
		testutil.OK(t, f.Commit(ctx, put("b", "1")))
		testutil.Are(t, f.sizes(), 2, 2)
		testutil.Equal(t, f.record("a").Found, false)
	})
}

func TestASharedStoreIsTriedAgainButNotForEver(t *testing.T) {
	run(t, shared(), func(t *testing.T, f fixture) {
		f.store.Next(refuse)
		testutil.Is(t, f.Commit(ctx, put("a", "0")), storage.ErrRefused)
		testutil.Equal(t, len(f.sizes()), 1)

		f.store.Always(func(writes []storage.Write, apply func() error) error {
			if len(writes) > 1 {
				return storetest.ErrInjected
			}
			return apply()
		})
		testutil.Equal(t, f.Commit(ctx, put("a", "1")), storetest.ErrInjected)
		time.AfterFunc(50*time.Millisecond, func() { f.store.Always(storetest.Pass) })
		testutil.OK(t, f.Commit(ctx, put("a", "2").If(0)))
	})
}

func TestACommitThatLandsLate(t *testing.T) {
	delayed := func(f fixture, land *func() error) {
		f.store.Next(func(_ []storage.Write, apply func() error) error {
			*land = apply
			return storetest.ErrInjected
		})
	}
	t.Run("before the one that races it", func(t *testing.T) {
		run(t, shared(), func(t *testing.T, f fixture) {
			var land func() error
			delayed(f, &land)
			f.store.Next(func(_ []storage.Write, apply func() error) error {
				testutil.OK(t, land())
				return apply()
			})
			testutil.OK(t, f.Commit(ctx, put("a", "1").If(0)))
			testutil.OK(t, f.Commit(ctx, put("b", "1")))
			testutil.Are(t, f.sizes(), 2, 1, 2)
		})
	})
	for name, racer := range map[string][]storetest.Fault{
		"after it": {storetest.Pass}, "after one whose reply is lost": {storetest.LoseReply},
		"after a second try": {storetest.Fail, storetest.Pass},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, shared(), func(t *testing.T, f fixture) {
				var land func() error
				delayed(f, &land)
				f.store.Next(append(racer, refuse)...)
				testutil.Is(t, f.Commit(ctx, put("a", "1").If(0)), storage.ErrRefused)
				testutil.Is(t, land(), storage.ErrConflict)
				testutil.OK(t, f.Commit(ctx, put("a", "2").If(0)))
			})
		})
	}
}

func TestAnOutcomeWaitsUntilTheStoreCanBeRead(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		f.store.Next(storetest.LoseReply)
		f.store.FailReads(true)
		outcome := f.submit(nil, put("a", "1").If(0))
		time.Sleep(time.Minute)
		testutil.Equal(t, len(outcome), 0)
		f.store.FailReads(false)
		testutil.OK(t, <-outcome)
	})
}

func TestAConflictNeedsNoRead(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		f.store.FailReads(true)
		testutil.Equal(t, f.Commit(ctx, put("a", "1").If(7)), storage.ErrConflict)
	})
}

func TestCloseHalfWayLeavesOnlyOneCommitUnknown(t *testing.T) {
	runOnBoth(t, func(t *testing.T, f fixture) {
		f.store.Next(storetest.LoseReply)
		f.store.FailReads(true)
		sent := f.submit(nil, put("a", "1"))
		synctest.Wait()
		queued := f.submit(nil, put("b", "1"))
		testutil.Says(t, f.rt.Close(testutil.Within(t, ctx, time.Second)), "a commit to the store")
		testutil.Is(t, <-sent, storeclient.ErrUnknown)
		err := <-queued
		testutil.Says(t, err, "closed")
		testutil.Equal(t, errors.Is(err, storeclient.ErrUnknown), false)
	})
}

func TestAStoreThatHasLostCommitsFailsTheNextAndSaysWhatToDo(t *testing.T) {
	for _, first := range []storetest.Fault{storetest.Pass, storetest.Fail} {
		run(t, storetest.New(storage.NewMemory(), storage.Traits{Name: "shared"}), func(t *testing.T, f fixture) {
			replica := storage.NewMemory()
			for _, writes := range f.store.Commits() {
				testutil.Must(replica.Commit(ctx, writes))
			}
			testutil.OK(t, f.Commit(ctx, put("a", "lost")))
			synctest.Wait()
			f.store.Backend = replica
			f.store.Next(first)
			testutil.Says(t, f.Commit(testutil.Within(t, ctx, time.Minute), put("b", "1")), "has lost commits", "stop every node")
			f.rt.AwaitLog("has lost commits")
			testutil.Equal(t, f.record("b").Found, false)
		})
	}
}
