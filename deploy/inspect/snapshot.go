// Package inspect shows what a runtime is doing: as plain data, as JSON, and as a live page.
//
// It only reads, and runs nothing on any loop, so it answers while every loop is blocked.
// It never shows the body of a message.
package inspect

import "time"

// Snapshot is a runtime's state. It is gathered while the runtime runs, so its statistics are not of one instant.
// In JSON, durations are nanoseconds.
type Snapshot struct {
	At time.Time `json:"at"`
	// Deployments are those that have no parent, in the order that they started.
	Deployments []Deployment `json:"deployments"`
	Loops       []Loop       `json:"loops"`
	Pools       []Pool       `json:"pools"`
	// Addresses are sorted by name. Of those that have no consumer the latest 1,024 are listed, and the
	// counts of the others are under the empty name.
	Addresses []Address `json:"addresses"`
	Servers   []Server  `json:"servers"`

	// Stuck are the tasks that were over their time limit when the watchdog last looked.
	Stuck []Incident `json:"stuck"`
	// Blocked has an incident for each task that has been stuck. Blocked, Panics and DeadLetters each have the
	// latest 32, newest first.
	Blocked     []Incident `json:"blocked"`
	Panics      []Incident `json:"panics"`
	DeadLetters []Incident `json:"deadLetters"`
	// Failures are the latest 1,024 instances that their supervision has stopped, newest first.
	Failures []Failure `json:"failures"`

	// Kinds are the kinds of entity on this node.
	Kinds []Kind `json:"kinds"`
	// Feeds and Indexes are those of the kinds, sorted by kind and then by name.
	Feeds   []Feed  `json:"feeds"`
	Indexes []Index `json:"indexes"`
	// Nodes are this node and then the others, or none outside a cluster.
	Nodes []Node `json:"nodes"`
}

// Deployment is the instances of one verticle. During a Replace, the old and the new are listed under one ID.
type Deployment struct {
	ID        string       `json:"id"`
	Name      string       `json:"name"`
	Instances []Instance   `json:"instances"`
	Children  []Deployment `json:"children,omitempty"`
}

// Instance is one instance of a verticle.
type Instance struct {
	Index int `json:"index"`
	// Kind is "event loop", "worker" or "multi-threaded worker".
	Kind string `json:"kind"`
	// Where names its loop or pool, such as "loop-0" or "pool-workers".
	Where string `json:"where"`
	// Stage is "starting", "running", "restarting", "draining", "stopping" or "closing".
	Stage string `json:"stage"`
	// Queued counts the messages and posted tasks that wait to run, and a message whose handler is running.
	Queued int `json:"queued"`
	// Suspended counts the tasks that are in a wait.
	Suspended int `json:"suspended"`
	Restarts  int `json:"restarts"`
	// Finished counts the messages that its present consumers are done with.
	Finished uint64 `json:"finished"`
}

// Loop is an event loop.
type Loop struct {
	Name      string `json:"name"`
	Instances int    `json:"instances"`
	// Queued is the sum of what its instances and other contexts have queued.
	Queued int `json:"queued"`
	// Busy is how long it has had work since the runtime was first inspected or measured.
	// Its load is the difference between two snapshots, over the time between them.
	Busy time.Duration `json:"busy"`
	// Running names the verticle whose task it is running, if any.
	Running string `json:"running,omitempty"`
}

// Pool is a worker pool. Its statistics are those of scheduler.PoolStats.
type Pool struct {
	Name     string `json:"name"`
	Size     int    `json:"size"`
	Queued   int    `json:"queued"`
	Running  int    `json:"running"`
	Done     uint64 `json:"done"`
	Rejected uint64 `json:"rejected"`
}

// Address is an address or a topic, as this node sees it.
type Address struct {
	Name            string `json:"name"`
	Consumers       int    `json:"consumers"`
	RemoteConsumers int    `json:"remoteConsumers"`
	// Backlog counts the messages that its consumers hold: waiting, being handled or suspended.
	Backlog int `json:"backlog"`
	// Sent counts the messages accepted, once for each consumer or other node that got one.
	Sent uint64 `json:"sent"`
	// Handled counts those whose handler has returned or panicked.
	Handled uint64 `json:"handled"`
	// Refused counts those whose sender got an error, and that no handler saw.
	Refused     uint64 `json:"refused"`
	DeadLetters uint64 `json:"deadLetters"`
}

// Server is a listening socket.
type Server struct {
	// Protocol is "http" or "tcp".
	Protocol string `json:"protocol"`
	Address  string `json:"address"`
	// Members counts the instances that share it, and Connections those that are open.
	Members     int `json:"members"`
	Connections int `json:"connections"`
	// Accepted counts all connections so far, and Refused those that were over the limit.
	Accepted uint64 `json:"accepted"`
	Refused  uint64 `json:"refused"`
}

// Incident is a blocked task, or the panics or dead letters that happened at one place. Its fields describe the latest.
type Incident struct {
	// At is the last time that it happened, and Count how often.
	At    time.Time `json:"at"`
	Count uint64    `json:"count"`
	// These three say whose task it was. They are zero for a dead letter, and outside deployments.
	DeploymentID string `json:"deploymentId,omitempty"`
	Verticle     string `json:"verticle,omitempty"`
	Instance     int    `json:"instance"`
	// Where is a blocked task's loop or pool, or a dead letter's address.
	Where string `json:"where,omitempty"`
	// For is how long a task was blocked, or has been so far.
	For time.Duration `json:"for,omitempty"`
	// Text is a blocked task's stack, a panic with its stack, or the reason for a dead letter, up to 16 KiB.
	Text string `json:"text"`
	// ID tells it from the others of its list, from one snapshot to the next. A stuck task has its ID in Blocked.
	ID uint64 `json:"id"`
	// Others says that Count includes incidents of other instances.
	Others bool `json:"others,omitempty"`
}

// Failure is an instance that has ended after a panic: past its restart limit, or under a policy that stops it.
type Failure struct {
	At           time.Time `json:"at"`
	DeploymentID string    `json:"deploymentId"`
	Verticle     string    `json:"verticle"`
	Instance     int       `json:"instance"`
	Restarts     int       `json:"restarts"`
	// Text is its last error, without a stack, up to 2,000 bytes.
	Text string `json:"text"`
}

// Kind is the entities of one kind on this node.
type Kind struct {
	Name     string `json:"name"`
	Volatile bool   `json:"volatile"`
	// Shards counts the shards that this node has, of 128, and Active the keys that are in memory.
	Shards int `json:"shards"`
	Active int `json:"active"`
	// Backlog counts the calls that have been accepted and have not ended.
	Backlog int `json:"backlog"`
	// Failing and Parked count the sends and reminders whose last turn failed.
	Failing int `json:"failing"`
	Parked  int `json:"parked"`
	// Commits counts the turns that have waited for the store, and CommitTime is the sum of their waits.
	Commits       uint64        `json:"commits"`
	FailedCommits uint64        `json:"failedCommits"`
	CommitTime    time.Duration `json:"commitTime"`
	// SlowestCommit is the longest of those waits in the last minute.
	SlowestCommit time.Duration `json:"slowestCommit"`
}

// Feed is a feed of a kind's changes, as far as this node's shards go.
type Feed struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Lag is the age of the oldest change that has not been delivered, or zero if there is none.
	Lag time.Duration `json:"lag"`
	// Error is its last failure, without a stack, until it succeeds.
	Error string `json:"error,omitempty"`
	// Served says that a host on this node has its function.
	Served bool `json:"served"`
	// Abandoned says that no host on any node has had its function for a day. Its changes are still stored, until the
	// kind's DropFeed removes it.
	Abandoned bool `json:"abandoned"`
}

// Index is an index of a kind's entities, as far as this node's shards go.
type Index struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Building counts the shards in which it is not whole yet, and Skipping those in which it leaves out a state that
	// cannot be read.
	Building int `json:"building"`
	Skipping int `json:"skipping"`
}

// Node is a member of the cluster, as this one sees it.
type Node struct {
	ID   string `json:"id"`
	Self bool   `json:"self"`
	// State is "connected", "joining", "silent" or "disconnected". The last means that this node cannot reach NATS.
	State string `json:"state"`
	// Silence is the time since it was last heard from.
	Silence time.Duration `json:"silence"`
	// Shards is how many shards it owns, by the name of each kind that this node hosts or has called.
	Shards map[string]int `json:"shards"`
	// QueuedBytes wait to be sent to it, and Unfinished counts the messages for which it has yet to give credit back.
	QueuedBytes int `json:"queuedBytes"`
	Unfinished  int `json:"unfinished"`
	// Credit describes the node's address that has the least credit left.
	Credit Credit `json:"credit"`
	// Host is the name of its machine, or empty if it has not given that.
	Host string `json:"host,omitempty"`
}

// Credit is the flow control between this node and one address of another: how much of its allowance is in use.
type Credit struct {
	Address string `json:"address"`
	// Messages counts the unfinished messages, and Window is their limit, or zero if only their bytes are limited.
	Messages int `json:"messages"`
	Window   int `json:"window"`
	// Used is the share of its messages or of its bytes, whichever is greater. At 1, senders wait or are refused.
	Used float64 `json:"used"`
}
