// Package control is what the compatibility tests and their nodes say to each other, as lines of JSON.
package control

import "time"

// Lease is that of the nodes' failover group: short, but long enough for a busy machine.
const Lease = 4 * time.Second

// Later is how far ahead a reminder is set that is to outlast its node.
const Later = 3 * time.Second

// Command asks a node to do something. It answers with an Event of the kind Done that has the same ID.
type Command struct {
	ID int
	// Do names one of the node's actions, and Name is the address or the deployment that it concerns.
	Do, Name string
	// Text is a message's text, or a consumer's group.
	Text string
	// Count is a number of messages, or a consumer's capacity. Size pads each body by so many bytes.
	Count, Size int
	// Key, CallID and Target are for a call to an entity of the kind Name: its key, its entity.ID, and the kind that
	// its turn sends to. Count is then an amount to add, and Text what else the turn does.
	Key, CallID, Target string
}

// The kinds of Event.
const (
	Done    = "done"    // a command has ended, with its result in Text
	Got     = "got"     // a consumer has handled a message
	Holding = "holding" // a handler keeps a request; Text says whether it has a deadline
	Ended   = "ended"   // that request's context has ended, for the cause in Text
	Started = "started" // an instance of a failover deployment has started; Text describes it
	Serving = "serving" // its consumer is known to the other nodes
	Stopped = "stopped" // it has stopped
	Turned  = "turned"  // a turn of the kind Name has committed; Text is its ID, and Number the entity's total
	Tried   = "tried"   // a turn has failed, as its host was told to; Text is its ID
	Logged  = "logged"  // the node has logged the error in Text, with the message in Name
	Fault   = "fault"   // the node has seen something that must not happen
	Closed  = "closed"  // the runtime has closed; Text has its statistics
)

// Event is something that has happened on a node.
type Event struct {
	Node, Kind string
	ID         int
	Name, Text string
	// From, Number and Size describe a message.
	From         string
	Number, Size int
	// Key is that of a turn's entity.
	Key string
	// Token is a failover deployment's fencing token.
	Token uint64
}
