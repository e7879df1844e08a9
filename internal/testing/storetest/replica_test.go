package storetest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func put(t *testing.T, r *storetest.Replica, id string) error {
	return testutil.Err(r.Commit(t.Context(), []storage.Write{storage.Put(storage.Key{ID: id}, nil)}))
}

// sees checks that each sort of read finds the first so many of the records a, b and c.
func sees(t *testing.T, r *storetest.Replica, count int) {
	t.Helper()
	testutil.Equal(t, len(testutil.Must(r.Scan(t.Context(), storage.Range{}, 1<<20)).Entries), count)
	testutil.Equal(t, len(testutil.Must(r.Keys(t.Context(), storage.Range{}))), count)
	for i, record := range testutil.Must(r.Get(t.Context(), []storage.Key{{ID: "a"}, {ID: "b"}, {ID: "c"}})) {
		testutil.Equal(t, record.Found, i < count)
	}
}

func TestAReplicaLagsUntilItsOwnCommitOrTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &storetest.Replicated{MaxDelay: time.Millisecond, MaxLag: time.Hour}
		first, second := store.Replica("first"), store.Replica("second")
		testutil.OK(t, put(t, first, "a"))
		sees(t, second, 0)
		testutil.OK(t, put(t, second, "b"))
		sees(t, second, 2)

		first.Next(storetest.Late(time.Second))
		testutil.Is(t, put(t, first, "c"), storetest.ErrInjected)
		sees(t, first, 1)
		time.Sleep(time.Second + time.Hour)
		sees(t, first, 3)
	})
}

func TestACutFailsACommitAndAFreezeHoldsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := new(storetest.Replicated).Replica("only")
		r.Cut(true)
		testutil.Is(t, put(t, r, "b"), storetest.ErrInjected)
		r.Cut(false)
		r.Freeze(true)
		time.AfterFunc(time.Minute, func() { r.Freeze(false) })
		testutil.Takes(t, time.Minute, func() { testutil.OK(t, put(t, r, "a")) })
		sees(t, r, 1)
	})
}
