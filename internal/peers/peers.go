// Package peers is a cluster as entities and the store see it, beside the bus and without its addresses.
package peers

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// Link is what a core.Cluster also does. Only OpenStore blocks.
type Link interface {
	core.Cluster
	NodeID() string
	// Connected reports whether this node can reach NATS.
	Connected() bool
	// Knows reports whether another node is taken to be in the cluster. A node that is not has closed, has
	// been found to have no connection, or has been silent for long.
	Knows(node string) bool
	// Probe sends a node a frame now, so that it is soon no longer known if it has died.
	Probe(node string)
	// OpenStore opens the cluster's own store, and creates it if need be.
	OpenStore(context.Context) (storage.Backend, error)
}

// Peers are the other nodes of a runtime's cluster. The methods may be called from any goroutine.
type Peers struct {
	Link
	Failures // set by Join

	// Interruptions are told when packets to or from a node, or any node if node is empty, may have been lost.
	// They run on the goroutine that receives, and must not block.
	Interruptions container.Hooks[func(node string, cause error)]
	// Receivers are given each packet.EntityPacket likewise, and must not keep it.
	Receivers container.Hooks[func(node string, p *packet.Packet)]

	mu     sync.Mutex
	stores map[string]string // the id of each node's store, if the node has announced one
}

var service = core.NewService(func(rt *core.Runtime) *Peers {
	return &Peers{Link: rt.Cluster.(Link), stores: map[string]string{}}
})

// Of returns nil for a runtime that is in no cluster.
func Of(rt *core.Runtime) *Peers {
	if p := service.Peek(rt); p != nil {
		return p
	}
	if _, ok := rt.Cluster.(Link); !ok {
		return nil
	}
	return service.Of(rt)
}

// storePrefix begins the address by which a node says which store it uses. Nothing is ever sent there.
const storePrefix = "\x00vertigo.store."

// AnnounceStore tells the other nodes which store this one uses, or with false that it no longer does. It returns
// a node that uses another store, if there is any. Of two nodes that announce at once, at least one sees the other.
func (p *Peers) AnnounceStore(ctx context.Context, id string, uses bool) (differing string, _ error) {
	if !uses {
		p.Announce(storePrefix+id, packet.Consumers{})
		return "", nil
	}
	p.Announce(storePrefix+id, packet.Consumers{Count: 1})
	if err := p.AwaitAnnounced(ctx); err != nil {
		return "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for node, other := range p.stores {
		if other != id {
			return node, nil
		}
	}
	return "", nil
}

// StoreUsers returns the other nodes that have announced a store, as each does before it calls an entity.
func (p *Peers) StoreUsers() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.stores))
}

// NoteAddress reports whether another node's address is one of this package's, and then takes note of it.
func (p *Peers) NoteAddress(node, address string, present bool) bool {
	id, ours := strings.CutPrefix(address, storePrefix)
	if !ours {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if present {
		p.stores[node] = id
	} else if p.stores[node] == id {
		delete(p.stores, node)
	}
	return true
}
