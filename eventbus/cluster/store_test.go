package cluster_test

import (
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/jetstore"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// useStore opens the cluster's store and commits to it.
func useStore(t *testing.T, n *cluster.Node) error {
	b, err := n.Link().(peers.Link).OpenStore(t.Context())
	if err != nil {
		return err
	}
	defer func() { testutil.Is(t, b.Close(), nil) }()
	key := storage.Key{Partition: storage.Partition{Table: storage.Writers}, ID: n.ID()}
	return testutil.Err(b.Commit(t.Context(), []storage.Write{storage.Put(key, nil)}))
}

func storeConfig(t *testing.T, url string) jetstream.StreamConfig {
	js := testutil.Must(jetstream.New(connectBare(t, url)))
	return testutil.Must(js.Stream(t.Context(), "vertigo_store_default")).CachedInfo().Config
}

func TestTheStoreHasThreeReplicasWhenServersStartOneByOne(t *testing.T) {
	t.Parallel()
	var free []net.Listener
	var all []string
	for i := range 3 {
		free = append(free, testutil.Must(net.Listen("tcp", "127.0.0.1:0")))
		all = append(all, free[i].Addr().String())
	}
	var nodes sync.WaitGroup
	var url string
	for i, own := range all {
		testutil.OK(t, free[i].Close())
		own := startBroker(t, embedded.Cluster(own, all...)).URL()
		asked := testutil.Must(connectBare(t, own).SubscribeSync("$JS.API.STREAM.>"))
		nodes.Go(func() {
			n, err := cluster.Connect(own, cluster.JoinTimeout(testutil.Patience))
			testutil.Is(t, err, nil)
			if err == nil {
				testutil.Is(t, useStore(t, n), nil)
				testutil.Is(t, n.Close(), nil)
			}
		})
		url = own
		if i < 2 {
			testutil.Must(asked.NextMsg(testutil.Patience)) // it has tried without the next server
		}
	}
	nodes.Wait()
	testutil.Equal(t, storeConfig(t, url).Replicas, 3)
}

// With VERTIGO_NATS_SERVER set to an old server, this tests the refusal.
func TestTheBusWorksWhetherOrNotTheServerCanKeepAStore(t *testing.T) {
	url := startBroker(t).URL()
	a, version := join(t, url, forEver), connectBare(t, url).ConnectedServerVersion()
	err := useStore(t, a.link)
	if jetstore.CheckServer(version) != nil {
		testutil.Says(t, err, "needs nats-server 2.12 or later", version, "WithStore")
	} else {
		testutil.OK(t, err)
	}
	got := collect(a)
	testutil.OK(t, numbers.Send(join(t, url).Ctx, 1))
	testutil.Equal(t, testutil.Receive(t, got), 1)
}

func TestTheStoreFitsTheAccount(t *testing.T) {
	t.Setenv("VERTIGO_NATS_SERVER", "")
	url := testbroker.Configured(t, account("jetstream { max_bytes_required: true, max_file: 100MB }", "")).URL()
	testutil.OK(t, useStore(t, join(t, url).link))
	testutil.Equal(t, storeConfig(t, url).MaxBytes, 64<<20)

	url = testbroker.Configured(t, account("jetstream { max_streams: 1 }", "")).URL()
	testutil.Says(t, useStore(t, join(t, url, forEver).link), "vertigo_store_default", "maximum number of streams")
}

func TestADenialFailsTheStoreAtOnce(t *testing.T) {
	t.Setenv("VERTIGO_NATS_SERVER", "")
	for _, subject := range []string{"vertigo.default.store.", "$JS.API.DIRECT.GET."} {
		url := testbroker.Configured(t, account("jetstream: enabled", fmt.Sprintf(`publish: {deny: "%s>"}`, subject))).URL()
		err := useStore(t, join(t, url, forEver).link)
		testutil.Is(t, err, nats.ErrPermissionViolation)
		testutil.Says(t, err, subject)
	}
}
