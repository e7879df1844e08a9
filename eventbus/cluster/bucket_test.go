package cluster_test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// forEver makes a test hang that should fail at once.
var forEver = cluster.JoinTimeout(time.Hour)

func TestABucketThatWouldLoseDataIsRefused(t *testing.T) {
	url := startBroker(t).URL()
	js := testutil.Must(jetstream.New(connectBare(t, url)))
	testutil.Must(js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "vertigo_nodes_lasting"}))
	testutil.Says(t, testutil.Err(cluster.Connect(url, forEver, cluster.Namespace("lasting"))), "vertigo_nodes_lasting", "must be 9s")

	held := join(t, url).link.Link().(handles)
	for want, edit := range map[string]func(*jetstream.StreamConfig){
		"TTL":       func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"memory":    func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"retention": func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
		"discards":  func(c *jetstream.StreamConfig) { c.MaxMsgs = 10 },
		"each":      func(c *jetstream.StreamConfig) { c.Subjects = []string{"elsewhere"} },
	} {
		const name = "vertigo_failover_default"
		config := jetstream.StreamConfig{Name: "KV_" + name, Subjects: []string{"$KV." + name + ".>"}, MaxMsgsPerSubject: 1}
		edit(&config)
		testutil.Must(js.CreateStream(t.Context(), config))
		_, _, err := held.Bucket(t.Context(), "failover", 0)
		testutil.Says(t, err, "would lose data", want)
		testutil.OK(t, js.DeleteStream(t.Context(), config.Name))
	}
}

func account(jetStream, permissions string) string {
	return fmt.Sprintf("accounts { app { %s\nusers: [{user: app, password: secret, permissions: {%s}}] } }\nno_auth_user: app", jetStream, permissions)
}

func TestBucketsFitTheAccount(t *testing.T) {
	for _, limits := range []string{"max_file: 20MB", "disk_max_stream_bytes: 5MB"} {
		n := join(t, testbroker.Configured(t, account("jetstream { max_bytes_required: true, "+limits+" }", "")).URL())
		_, stream, err := n.link.Link().(handles).Bucket(t.Context(), "failover", 0)
		testutil.OK(t, err)
		info := testutil.Must(stream.Info(t.Context()))
		testutil.Equal(t, info.Config.MaxBytes > 1<<20, true)
		testutil.Equal(t, info.State.Msgs, 0)
	}
	for want, jetStream := range map[string]string{"insufficient storage": "jetstream { max_bytes_required: true, max_file: 1KB }", "not enabled": ""} {
		testutil.Says(t, testutil.Err(cluster.Connect(testbroker.Configured(t, account(jetStream, "")).URL(), forEver)), want)
	}
}

func TestALoneLeafServerKeepsOneReplica(t *testing.T) {
	hub := testutil.Must(net.Listen("tcp", "127.0.0.1:0")) // which never answers
	defer func() { testutil.OK(t, hub.Close()) }()
	url := testbroker.Configured(t, fmt.Sprintf("server_name: leaf\nleafnodes { remotes: [{url: \"nats://%s\"}] }", hub.Addr())).URL()
	testutil.Says(t, testutil.Err(cluster.Connect(url, forEver, cluster.Replicas(3))), "replicas")
	testutil.Equal(t, join(t, url).link.Stats().Connected, true)
}

func TestADenialFailsConnectAtOnce(t *testing.T) {
	for permissions, subject := range map[string]string{
		`subscribe: {deny: "vertigo.>"}`:             "vertigo.default",
		`subscribe: {deny: "_INBOX.>"}`:              "_INBOX",
		`publish: {deny: "vertigo.>"}`:               "vertigo.default",
		`publish: {deny: "$JS.API.>"}`:               "$JS.API",
		`publish: {deny: "$JS.API.STREAM.CREATE.>"}`: "STREAM.CREATE",
		`publish: {deny: "$KV.>"}`:                   "$KV.",
	} {
		err := testutil.Err(cluster.Connect(testbroker.Configured(t, account("jetstream: enabled", permissions)).URL(), forEver))
		testutil.Is(t, err, nats.ErrPermissionViolation)
		testutil.Says(t, err, subject)
	}
	const enough = `publish: ["vertigo.default.>", "$JS.API.>", "$KV.vertigo_nodes_default.>"], subscribe: ["vertigo.default.>", "_INBOX.>"]`
	join(t, testbroker.Configured(t, account("jetstream: enabled", enough)).URL(), cluster.NATS(nats.NoEcho()))
}

func TestADenialOfPartOfTheSubscriptionFailsConnect(t *testing.T) {
	t.Setenv("VERTIGO_NATS_SERVER", "") // older servers do not enforce it
	url := testbroker.Configured(t, account("jetstream: enabled", `subscribe: {deny: "vertigo.*.v1.*.in"}`)).URL()
	testutil.Says(t, testutil.Err(cluster.Connect(url, forEver)), "permissions violation", "delivers nothing")
}

func TestANodeHearsAgainWhenItsPermissionIsBack(t *testing.T) {
	t.Parallel()
	allowed := account("jetstream: enabled", `subscribe: ">"`)
	broker := testbroker.Configured(t, allowed)
	a := join(t, broker.URL())
	got := collect(a)
	broker.Reload(account("jetstream: enabled", `subscribe: "_INBOX.>"`))
	a.AwaitLog("for Subscription")
	broker.Reload(allowed)
	a.AwaitLog(connectionBack)
	testutil.OK(t, numbers.Send(join(t, broker.URL()).Ctx, 1))
	testutil.Equal(t, testutil.Receive(t, got), 1)
}
