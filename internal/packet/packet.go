// Package packet has what a message is made of besides its body: its options and headers, and what a bus and its cluster exchange.
package packet

import "time"

// LocalBus is a bus as its cluster sees it. The cluster holds no lock that the bus's calls of it would need.
type LocalBus interface {
	// Receive routes a packet, which it must not keep, and reports false if it makes no sense. If Codec.Decode does
	// not return, because of runtime.Goexit, Receive is given the packet again.
	Receive(node string, p *Packet) bool
	// SetRemote records which consumers of an address a node has, and reports false for a bad address.
	SetRemote(node, address string, consumers Consumers) bool
	// Interrupt fails the requests that wait for a node, or for any node if node is empty.
	Interrupt(node string, cause error)
	// HasRoom says that Send, which was full, no longer is.
	HasRoom()
}

// Kind says what a packet is for. The values are those of the wire format.
type Kind int32

// The kinds of packet.
const (
	SendPacket Kind = iota + 1
	PublishPacket
	AnswerPacket
	// CancelPacket says that the sender no longer waits for the answer to the ID in Answers.
	CancelPacket
	// EntityPacket is for package entity: package peers keeps it from the bus. It needs no credit, and is never refused for room.
	EntityPacket
)

// Packet is a message between nodes.
type Packet struct {
	Kind    Kind
	Address string
	Headers []Header
	Body    Encoded

	// Group is whom a publish is for: one consumer of that group, or if Group is empty the consumers in none.
	Group string

	// Window is set by a sender, from the Consumers that the packet is for.
	Window int
	// Account and Size are set for a receiver, if the sender has spent credit.
	Account Account
	Size    int

	// ID is not zero if the sender waits for an answer.
	ID        uint64
	Timeout   time.Duration
	Converses bool

	// Answers is the ID that an answer is for. An answer that is a failure has no body.
	Answers uint64
	Failure *Failure
}

// Consumers are one node's consumers of an address, or those of them that are in one group.
type Consumers struct {
	Name  string // of the group
	Count int
	// Window is how many unfinished messages each other node may have with them, or zero for no limit.
	Window int
	Groups []Consumers
}

// Of returns the consumers in a group, or those in none if group is empty.
func (c Consumers) Of(group string) Consumers {
	if group == "" {
		for _, g := range c.Groups {
			c.Count, c.Window = c.Count-g.Count, max(0, c.Window-g.Window)
		}
		return Consumers{Count: c.Count, Window: c.Window}
	}
	for _, g := range c.Groups {
		if g.Name == group {
			return g
		}
	}
	return Consumers{}
}

// Account is where the credit for a received message goes back to.
type Account interface {
	// Finished is called once for each message, on any goroutine, with the Size of its packet.
	Finished(size int)
}

// Header is one header of a message.
type Header struct{ Name, Value string }

// Encoded is a body as bytes.
type Encoded struct {
	Encoding, Type string
	Data           []byte
}

// Failure is an error between nodes. Cause has the values of the wire format.
type Failure struct {
	Cause      int32
	Code       int
	Message    string
	Delivered  bool
	Identities []string // of the registered errors that the error wraps
}
