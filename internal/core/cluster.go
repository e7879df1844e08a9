package core

import (
	"context"
	"reflect"
	"time"
)

// JoinCluster is lent by package eventbus. It connects the runtime's bus to Settings.Cluster.
var JoinCluster func(*Runtime) error

// Cluster carries a bus's packets to other nodes. Only Attach, AwaitAnnounced and Close wait.
type Cluster interface {
	// Attach joins the cluster, and returns once the other nodes' consumers are known.
	Attach(*Runtime, LocalBus) error
	// Encode and Decode convert bodies. Decode's type may be an interface type.
	Encode(body any) (Encoded, error)
	Decode(Encoded, reflect.Type) (any, error)
	// Send queues a packet. If the queue is full it says so, and LocalBus.HasRoom is called later.
	// Answers are never refused for that.
	Send(node string, p *Packet) (full bool, err error)
	// Announce says how many consumers of an address other nodes may reach.
	Announce(address string, consumers int)
	// AwaitAnnounced waits until the live nodes know what has been announced so far.
	AwaitAnnounced(context.Context) error
	// Withdraw takes back every announcement, and ignores later ones.
	Withdraw()
	// Close sends what is queued, and leaves.
	Close(context.Context)
}

// LocalBus is a bus as its cluster sees it. The cluster calls it with none of its own locks held.
type LocalBus interface {
	// Receive routes a packet, which it must not keep, and reports false if it makes no sense.
	Receive(node string, p *Packet) bool
	// SetRemote records how many consumers of an address a node has, and reports false for a bad address.
	SetRemote(node, address string, consumers int) bool
	// Interrupt fails the requests that wait for a node, or for any node if that is empty.
	Interrupt(node string, cause error)
	// HasRoom says that Send, which was full, no longer is.
	HasRoom()
}

// PacketKind says what a packet is for. The values are those of the wire format.
type PacketKind int32

// The kinds of packet.
const (
	SendPacket PacketKind = iota + 1
	PublishPacket
	AnswerPacket
)

// Packet is a message between nodes.
type Packet struct {
	Kind    PacketKind
	Address string
	Headers []Header
	Body    Encoded

	// ID is not zero if the sender waits for an answer.
	ID        uint64
	Timeout   time.Duration
	Converses bool

	// Answers is the ID that an answer is for. One that is a failure has no body.
	Answers uint64
	Failure *PacketFailure
}

// Header is one header of a message.
type Header struct{ Name, Value string }

// Encoded is a body as bytes.
type Encoded struct {
	Encoding, Type string
	Data           []byte
}

// PacketFailure is an error between nodes. Cause has the values of the wire format.
type PacketFailure struct {
	Cause     int32
	Code      int
	Message   string
	Delivered bool
}
