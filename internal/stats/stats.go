// Package stats is the plain data that metrics and the inspector read from a runtime.
package stats

import (
	"context"
	"time"
)

// Mailbox is the messages that consumers have, and have had.
type Mailbox struct {
	Backlog  int
	Finished uint64
}

// Address has the fields of inspect.Address, and one more.
type Address struct {
	Name                                string
	Consumers, RemoteConsumers, Backlog int
	Sent, Handled, Refused, DeadLetters uint64
	Forwarded                           uint64 // those of Sent that went to other nodes
}

// Add adds the numbers of other.
func (a *Address) Add(other Address) {
	a.Consumers += other.Consumers
	a.RemoteConsumers += other.RemoteConsumers
	a.Backlog += other.Backlog
	a.Sent += other.Sent
	a.Forwarded += other.Forwarded
	a.Handled += other.Handled
	a.Refused += other.Refused
	a.DeadLetters += other.DeadLetters
}

// Pool has the fields of scheduler.PoolStats.
type Pool struct {
	Name            string
	Size            int
	Queued, Running int
	Done, Rejected  uint64
}

// Server has the fields of inspect.Server.
type Server struct {
	Protocol, Address    string
	Members, Connections int
	Accepted, Refused    uint64
}

// Status is what an instance says of itself.
type Status struct {
	Stage            string
	Restarts, Queued int // Queued counts the messages to its PID
}

// Blocked has the fields of scheduler.Blocked.
type Blocked struct {
	DeploymentID string
	Verticle     string
	Where        string
	For, Limit   time.Duration
	Stack        string
}

// Kind is the entities of one kind on this node.
type Kind struct {
	Name                    string
	Shards, Active, Backlog int
	Failing, Parked         int    // sends and reminders
	Finished                uint64 // calls, by its present hosts
	Volatile                bool
	Commits                 Commits
	Owners                  map[string]int // how many shards each node has, in a cluster
	Feeds                   []Feed
	Indexes                 []Index
}

// Feed is one of a kind's, as this node's shards have it.
type Feed struct {
	Name      string
	Lag       time.Duration // the age of the oldest change of this node's shards that has not been delivered, or 0
	Error     string        // the headline of the last failure, or empty once it succeeds
	Served    bool          // a host on this node has its function
	Abandoned bool          // no host on any node has had its function for a day
}

// Index is one of a kind's, as this node's shards have it.
type Index struct {
	Name     string
	Building int // this node's shards in which it is not whole yet
	Skipping int // those in which a state that cannot be read is left out
}

// Workflow is one that this node hosts, or has hosted.
type Workflow struct {
	Name   string
	Active int // runs in this node's memory
	// Troubled reads the whole cluster's newest runs that are parked, or else those that are failing, from the store.
	Troubled func(ctx context.Context, parked bool, most int) (_ []Run, more bool, _ error)
}

// Run is one of a workflow's that is parked or failing. Step is empty if none is at fault.
type Run struct {
	Key, Step, Error string
	Started          time.Time
	Attempts         int
}

// Node is a member of the cluster, as this one sees it.
type Node struct {
	ID, Host, State string
	Self            bool
	UsesStore       bool // another node has said that it has opened the store in JetStream
	Silence         time.Duration
	QueuedBytes     int
	Unfinished      int
	Credit          Credit
}

// Credit has the fields of inspect.Credit.
type Credit struct {
	Address          string
	Messages, Window int
	Used             float64
}
