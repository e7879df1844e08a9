// Package storeclient is a runtime's use of its store: it groups commits, finds out how each one ended, and keeps
// reads off the event loops.
package storeclient

import (
	"context"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// Client is a runtime's one user of its store. Its methods may be called from any goroutine, and those that wait
// suspend only the calling task.
type Client struct {
	rt      *core.Runtime
	peers   *peers.Peers    // nil outside a cluster
	backend storage.Backend // the cluster's is set, with its traits, by open
	traits  storage.Traits
	ctx     context.Context // of every call of the backend; it ends when the runtime closes
	cancel  context.CancelFunc
	lease   atomic.Pointer[Lease]
	clock   atomic.Uint64
	leaving atomic.Bool // the next commit is to end the lease
	contact atomic.Pointer[contact]

	// LeaseChanges are told, on a goroutine that they must not block, when any node's lease is found to be over,
	// and when this one has a new lease.
	LeaseChanges container.Hooks[func()]

	committer committer
	readers   readers
	sweeper   sweeper
	watcher   watcher
}

func newClient(rt *core.Runtime, backend storage.Backend) *Client {
	c := &Client{rt: rt, peers: peers.Of(rt), backend: backend}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// Traits returns the backend's.
func (c *Client) Traits() storage.Traits { return c.traits }

// ownedClient keeps the runtime's callbacks out of Client's methods.
type ownedClient Client

// OnPhase lets the accepted changes commit. By now every context has ended, so no more can come.
func (o *ownedClient) OnPhase(phase core.Phase, req *stopping.Request) {
	c := (*Client)(o)
	if phase == core.Release {
		limit, stop := req.OrHalfGrace()
		defer stop()
		if c.committer.writing.Wait(limit) != nil {
			req.Record("a commit to the store")
		} else if c.Lease() != nil && !c.traits.Exclusive {
			c.leave(limit)
		}
		c.cancel()
		c.sweeper.stop()
	}
}
