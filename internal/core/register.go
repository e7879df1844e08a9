package core

import (
	"context"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/packet"
)

// Packages scheduler and eventbus set these as they are initialised. The root package could pass them as
// arguments only if they were exported to users too.
var (
	// NewScheduler returns the scheduler of a new runtime.
	NewScheduler func(*Runtime) Scheduler
	// JoinCluster connects the runtime's bus to Settings.Cluster.
	JoinCluster func(*Runtime) error
)

// Cluster carries a bus's packets to other nodes. Only Attach, AwaitAnnounced, Withdraw and Close wait.
type Cluster interface {
	// Attach joins the cluster, and returns once the other nodes' consumers are known.
	Attach(*Runtime, packet.LocalBus) error
	packet.Codec
	// Send queues a packet. If there is no credit for it, or the queue is full, it says so, and LocalBus.HasRoom is called later.
	// Answers are never refused for that.
	Send(node string, p packet.Packet) (full bool, err error)
	// Silent reports whether a node seems to be frozen.
	Silent(node string) bool
	// Announce says which consumers of an address other nodes may reach.
	Announce(address string, consumers packet.Consumers)
	// AwaitAnnounced waits until the nodes that answer promptly know what has been announced so far.
	AwaitAnnounced(context.Context) error
	// Withdraw takes back every announcement, and ignores later ones. It waits for what is on its way here.
	Withdraw(context.Context)
	// Close sends what is queued, and leaves.
	Close(context.Context)
}

// Encoded is packet.Encoded under the name that the released API has, in methods that a cluster.Option reaches.
type Encoded packet.Encoded

// Scheduler places contexts.
type Scheduler interface {
	// NewMailbox returns the mailbox for a new instance of a group.
	NewMailbox(*Group) *executor.Mailbox
	// HoldLoopGroup keeps a group on its loop until as many calls of ReleaseLoopGroup.
	HoldLoopGroup(name string)
	ReleaseLoopGroup(name string)
	// AddTaskLimit has the watchdog look often enough for one more limit.
	AddTaskLimit(time.Duration)
	// Workers returns the users' pool.
	Workers() Workers
	// TurnWorkers returns the pool for the turns of multi-threaded hosts, where the program has sized none.
	TurnWorkers() Workers
	// Hold returns a named pool and counts the caller as a holder. A limit of zero is the default.
	Hold(name string, size int, limit time.Duration) (Workers, error)
	// Close refuses further blocking work and lets the goroutines end once they are idle.
	Close()
}

// Workers is a worker pool.
type Workers interface {
	Name() string
	// NewMailbox returns a mailbox whose slices are jobs of the pool.
	NewMailbox() *executor.Mailbox
	// Release undoes Scheduler.Hold. It does nothing to a pool with no name.
	Release()
}

type internalPoolKey struct{}

// OnInternalPool marks ctx so that scheduler.Workers gives the runtime's own pool.
func OnInternalPool(ctx context.Context) context.Context {
	return context.WithValue(ctx, internalPoolKey{}, true)
}

// WantsInternalPool reports whether ctx was marked by OnInternalPool.
func WantsInternalPool(ctx context.Context) bool { return ctx.Value(internalPoolKey{}) != nil }
