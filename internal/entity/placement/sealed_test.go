package placement_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/storev1"
)

func put(t *testing.T, backend storage.Backend, key storage.Key, value []byte) {
	testutil.Must(backend.Commit(t.Context(), []storage.Write{storage.Put(key, value)}))
}

func isSealed(t *testing.T, backend storage.Backend) bool {
	found := testutil.Must(backend.Get(t.Context(), []storage.Key{kindKey}))
	return testutil.Must(records.DecodeOwners(found[0].Value)).Sealed
}

var raisedMeta = records.Encode(&storev1.Meta{Format: records.SealedFormat, Id: "id"})

func TestAHostKeepsItsShardsThroughARaising(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := storage.NewMemory()
		host := startNode(t, backend, true)
		other := startNode(t, backend, false)
		testutil.Are(t, serving(3*time.Second, host), records.ShardCount)
		testutil.Equal(t, isSealed(t, backend), false)
		client := testutil.Must(storeclient.Of(t.Context(), (*core.Context)(other.runtime.Ctx).Runtime()))
		testutil.OK(t, client.RequireFormat(t.Context(), records.SealedFormat))
		testutil.Are(t, serving(3*time.Second, host), records.ShardCount)

		host.hosted.Store(false)
		other.hosted.Store(true)
		host.Wake()
		other.Wake()
		testutil.Are(t, serving(5*time.Second, host, other), 0, records.ShardCount)
		testutil.Equal(t, isSealed(t, backend), true)
	})
}

func TestAnIdleKeeperSealsARecordThatTheRaisingMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := storage.NewMemory()
		n := startNode(t, backend, true)
		testutil.Are(t, serving(3*time.Second, n), records.ShardCount)
		put(t, backend, records.MetaKey, raisedMeta)
		testutil.Are(t, serving(3*time.Second, n), records.ShardCount)
		testutil.Equal(t, isSealed(t, backend), true)
	})
}

func TestANewRecordOfARaisedStoreIsSealed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := storage.NewMemory()
		put(t, backend, records.MetaKey, raisedMeta)
		testutil.OK(t, startNode(t, backend, true).Sync(t.Context()))
		testutil.Equal(t, isSealed(t, backend), true)
	})
}

func TestAnOlderNodeLosesAKindThatItMadeInARaisedStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := storage.NewMemory()
		older := records.Member{Lease: "older"}
		o := &records.Owners{Revision: 1, Members: []records.Member{older}}
		for i := range o.Shards {
			o.Shards[i] = records.Ownership{Owner: older, Next: older, Epoch: 1}
		}
		put(t, backend, records.MetaKey, raisedMeta)
		put(t, backend, records.WriterKey(older.Lease), records.Encode(&storev1.Writer{Commit: 1}))
		put(t, backend, kindKey, o.Encode())
		n := startNode(t, backend, true)
		testutil.Are(t, serving(4*time.Second, n), records.ShardCount) // sooner than its silence would cost it the lease
		testutil.Equal(t, isSealed(t, backend), true)
	})
}
