// Package transport defines what an event bus and its cluster exchange.
package transport

import (
	"time"
)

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
	Cause      int32
	Code       int
	Message    string
	Delivered  bool
	Identities []string // of the registered errors that it wraps
}
