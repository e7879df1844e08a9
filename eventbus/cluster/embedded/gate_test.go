package embedded_test

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestServerOfClusterChecksCredentials(t *testing.T) {
	addrs := testutil.Must(child.FreeAddresses(2))
	s := start(t, t.TempDir(), embedded.Cluster(addrs[0], addrs...), embedded.UserPassword("shop", "secret"))
	for _, wrong := range []nats.Option{nats.Name("none"), nats.UserInfo("shop", "wrong"), nats.UserInfo("other", "secret"), nats.Token("secret")} {
		testutil.Is(t, testutil.Err(nats.Connect(s.URL(), wrong)), nats.ErrAuthorization)
	}
	client := connect(t, s, nats.UserInfo("shop", "secret"))
	testutil.Is(t, testutil.Err(client.Request("$SYS.REQ.SERVER.PING.JSZ", nil, testutil.Patience)), nats.ErrNoResponders)
}

func TestServerOfClusterWithoutPasswordIgnoresCredentials(t *testing.T) {
	addrs := testutil.Must(child.FreeAddresses(2))
	s := start(t, t.TempDir(), embedded.Cluster(addrs[0], addrs...))
	for _, given := range []nats.Option{nats.Name("none"), nats.UserInfo("shop", "any"), nats.Token("any")} {
		client := connect(t, s, given)
		testutil.Is(t, testutil.Err(client.Request("$SYS.REQ.SERVER.PING.JSZ", nil, testutil.Patience)), nats.ErrNoResponders)
	}
}
