package cluster_test

import (
	"testing"

	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestOpenStoreLastsUntilItsNodeCloses(t *testing.T) {
	testbroker.Require(t)
	t.Parallel()
	server := testutil.Must(embedded.Start(t.TempDir()))
	defer func() { testutil.OK(t, server.Close()) }()
	node := testutil.Must(cluster.Connect(server.URL()))
	key := storage.Key{Partition: storage.Partition{Table: storage.Counters, Name: "visits"}, ID: "counter"}

	first := testutil.Must(node.OpenStore(t.Context()))
	testutil.Must(first.Backend().Commit(t.Context(), []storage.Write{storage.Put(key, []byte("kept"))}))
	testutil.OK(t, first.Close())

	second := testutil.Must(node.OpenStore(t.Context()))
	testutil.Equal(t, string(testutil.Must(second.Backend().Get(t.Context(), []storage.Key{key}))[0].Value), "kept")
	testutil.OK(t, second.Close())

	testutil.OK(t, node.Close())
	testutil.Says(t, testutil.Err(node.OpenStore(t.Context())), "the node is closed")
}
