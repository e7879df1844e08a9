package entity_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

func TestASecondProcessStandsByAndWarnsOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		j, backend := durableJournals, storage.NewMemory()
		start := func() *testutil.Runtime {
			r := testutil.New(t, vertigo.WithStore(storage.AsStore(storetest.Shared(backend))))
			r.Deploy(j.host(nil))
			return r
		}
		first, second := start(), start()
		defer func() { testutil.OK(t, second.Close(context.Background())) }()
		testutil.Must(j.add.Request(first.Ctx, "a", "first"))
		failsWith(t, testutil.Err(j.add.Request(second.Ctx, "a", "too early")), eventbus.ErrTimeout, false)
		testutil.Equal(t, strings.Count(second.Log(), "cannot reach"), 1)

		testutil.OK(t, first.Close(context.Background()))
		testutil.Equal(t, testutil.Must(j.read.Request(second.Ctx, "a", struct{}{})), "first")
	})
}

// ownersUnreadable is a store whose kinds' records cannot be read for a while, so that its node learns of no move.
type ownersUnreadable struct {
	storage.Backend
	damaged atomic.Bool
}

func (s *ownersUnreadable) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	found, err := s.Backend.Get(ctx, keys)
	for i := range found {
		if keys[i].Table == storage.Kinds && s.damaged.Load() {
			found[i].Value = []byte{0xff}
		}
	}
	return found, err
}

func TestANewLeaseCommitsNothingForAShardOfTheOldOne(t *testing.T) {
	kept := storage.NewMemory()
	view := &ownersUnreadable{Backend: storetest.Shared(kept)}
	runOn(t, &faultyStore{Backend: view}, durableJournals, func(t *testing.T, f *fixture) {
		f.serve(nil)
		time.Sleep(time.Second / 2)
		view.damaged.Store(true)
		lease := testutil.Must(kept.Keys(t.Context(), records.Writers))[0]
		testutil.Must(kept.Commit(t.Context(), []storage.Write{storage.Put(lease, records.Encode(&storev1.Writer{Revoked: true}))}))
		time.Sleep(2 * time.Second)
		testutil.Has(t, f.Log(), "joins anew")

		testutil.Is(t, testutil.Err(f.add.Request(f.Ctx, "cold", "x")), entity.ErrNotCommitted)
		view.damaged.Store(false)
		time.Sleep(2 * time.Second)
		f.expect("cold", "")
	})
}

func TestARequestToAColdKeyWaitsForTheStoreUntilItsOwnDeadline(t *testing.T) {
	view := storetest.Shared(storage.NewMemory())
	runOn(t, &faultyStore{Backend: view}, durableJournals, func(t *testing.T, f *fixture) {
		f.serve(nil)
		view.FailReads(true)
		time.AfterFunc(40*time.Second, func() { view.FailReads(false) })
		hasty := f.add.RequestAsync(f.Ctx, "cold", "hasty", eventbus.Timeout(20*time.Second))
		testutil.Must(f.add.Request(f.Ctx, "cold", "patient", eventbus.Timeout(50*time.Second)))
		failsWith(t, f.outcome(hasty), eventbus.ErrTimeout, false)
		f.expect("cold", "patient")
	})
}
