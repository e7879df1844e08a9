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
//
// It composes parts, of which none points back to it. The watcher uses the committer and the reader, the committer
// uses the lease and the sweeper, and all use the link.
type Client struct {
	// LeaseChanges are told, on a goroutine that they must not block, when any node's lease is found to be over,
	// and when this one has a new lease.
	LeaseChanges container.Hooks[func()]

	link    *link
	peers   *peers.Peers // nil outside a cluster
	sweeper *sweeper
	*reader
	clock

	// open sets the next four fields, and then opened.
	*committer
	lease   lease
	watcher *watcher // nil unless the store is shared
	place   uint32
	opened  atomic.Bool

	formats formats
}

// newClient is given no backend if the cluster's is to be used.
func newClient(rt *core.Runtime, backend storage.Backend) *Client {
	l := newLink(rt)
	if backend != nil {
		l.attach(backend)
	}
	return &Client{link: l, peers: peers.Of(rt), sweeper: &sweeper{link: l}, reader: &reader{link: l}}
}

// Traits returns the backend's.
func (c *Client) Traits() storage.Traits { return c.link.traits }

// Lease returns the current lease.
func (c *Client) Lease() *Lease { return c.lease.current() }

// Holds reports whether a lease, of this node or another, may still commit. Once it is false it stays so. It may be
// true for a second after the lease has ended, and then LeaseChanges are told.
func (c *Client) Holds(ctx context.Context, lease string) (bool, error) {
	if own := lease == c.Lease().ID; own || c.watcher == nil {
		return own, nil
	}
	return c.watcher.holds(ctx, lease)
}

// Contact returns a context that ends with the lease, and also once the client has been out of touch with the store
// for so long that it may have lost the lease without knowing.
func (c *Client) Contact() context.Context { return c.lease.contact() }

// Stamp returns bytes that no other call returns, on any node. They sort after this client's earlier stamps, and
// after those that its predecessor on the store has committed, whatever the time of day has done.
func (c *Client) Stamp() string { return c.stamp(c.Lease()) }

// ownedClient keeps the runtime's callbacks out of Client's methods.
type ownedClient Client

// OnPhase lets the accepted changes commit. By now every context has ended, so no more can come.
func (o *ownedClient) OnPhase(phase core.Phase, req *stopping.Request) {
	if phase != core.Release {
		return
	}
	if o.opened.Load() {
		limit, stop := req.OrHalfGrace()
		defer stop()
		if o.writing.Wait(limit) != nil {
			req.Record("a commit to the store")
		} else if o.watcher != nil {
			o.watcher.leave(limit)
		} else {
			(*Client)(o).noteClosed(limit)
		}
	}
	o.link.cancel()
	o.sweeper.stop()
}
