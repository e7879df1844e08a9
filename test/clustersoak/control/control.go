// Package control is what the cluster soak and its nodes share: commands, statuses and the journal's records.
package control

import "fmt"

// Slots is how many nodes run at a time.
const Slots = 3

// Process numbers a run of a node. The one that replaces it has a number higher by Slots.
type Process uint16

// Slot is a node's place in the cluster, which its replacements keep.
type Slot uint8

// Anyone is the destination of an address that every node consumes.
const Anyone Slot = Slots

// Slot returns the process's place.
func (p Process) Slot() Slot { return Slot(p % Slots) }

// String gives the slot as a letter, and which of its runs this is.
func (p Process) String() string { return fmt.Sprintf("%c%d", 'a'+p.Slot(), p/Slots) }

// Action is what a Command asks for.
type Action int

// The actions.
const (
	Run     Action = iota // start the traffic of a stretch
	Flood                 // send large bodies to a slot as fast as they are accepted; to Anyone ends that
	Pause                 // stop the traffic, and wait for the calls under way
	Flush                 // wait until each node's own consumers have dealt with all that this one sent
	Reach                 // wait until each node answers; unlike Flush it need not compete with the traffic for room
	Collect               // collect garbage
)

// Command is a line of a node's input.
type Command struct {
	Action  Action
	Stretch uint32
	To      Slot
}

// Status is a line of a node's output. One comes after each command, one after its runtime has closed, and
// ten a second in between.
type Status struct {
	Commands                             int // how many it has finished
	Peers, Goroutines                    int
	Undelivered, MissedFrames, Malformed uint64
	Heap                                 uint64 // live bytes at the last garbage collection
}

// Kind is a sort of traffic.
type Kind uint8

// The kinds. Those before Shared have an address on each node, and the rest one that all nodes consume.
const (
	Fast    Kind = iota // small sends and publishes
	Slow                // SendWait to a slow consumer of small capacity
	Large               // SendWait of large bodies
	Request             // requests, some with large replies
	Shared              // sends in rotation
	News                // publishes to every node
	Grouped             // publishes to one group with a member on every node
)

// String names the kind.
func (k Kind) String() string {
	return [...]string{"fast", "slow", "large", "request", "shared", "news", "grouped"}[k]
}

// Stream is one process's messages to one address. One goroutine sends them all.
type Stream struct {
	From Process
	Kind Kind
	To   Slot
}

// Address returns the name that the stream is sent to.
func (s Stream) Address() string {
	if s.To == Anyone {
		return s.Kind.String()
	}
	return fmt.Sprintf("%v.%c", s.Kind, 'a'+s.To)
}

// ID names a message. Number counts from 1 in its stream; zero is for the requests of Flush and Reach.
type ID struct {
	Stream
	Stretch, Number uint32
}

// String names the message for a report.
func (id ID) String() string {
	return fmt.Sprintf("message %d from %v to %s", id.Number, id.From, id.Address())
}
