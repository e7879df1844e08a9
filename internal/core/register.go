package core

import (
	"context"
	"reflect"

	"github.com/vertigo/vertigo/internal/transport"
)

// JoinCluster is lent by package eventbus. It connects the runtime's bus to Settings.Cluster.
var JoinCluster func(*Runtime) error

// Cluster carries a bus's packets to other nodes. Only Attach, AwaitAnnounced and Close wait.
type Cluster interface {
	// Attach joins the cluster, and returns once the other nodes' consumers are known.
	Attach(*Runtime, transport.LocalBus) error
	// Encode and Decode convert bodies. Decode's type may be an interface type.
	Encode(body any) (transport.Encoded, error)
	Decode(transport.Encoded, reflect.Type) (any, error)
	// Send queues a packet. If the queue is full it says so, and LocalBus.HasRoom is called later.
	// Answers are never refused for that.
	Send(node string, p *transport.Packet) (full bool, err error)
	// Announce says how many consumers of an address other nodes may reach.
	Announce(address string, consumers int)
	// AwaitAnnounced waits until the live nodes know what has been announced so far.
	AwaitAnnounced(context.Context) error
	// Withdraw takes back every announcement, and ignores later ones.
	Withdraw()
	// Close sends what is queued, and leaves.
	Close(context.Context)
}
