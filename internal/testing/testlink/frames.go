package testlink

import (
	"time"

	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/peers"
)

// The times are those of package cluster.
const (
	heartbeatPeriod = time.Second
	silenceLimit    = 3 * time.Second
	membershipTTL   = 9 * time.Second
)

// table is a node's announcements. It is replaced and never changed, so that every frame can carry it.
type table map[string]packet.Consumers

type frame struct {
	from    *Node
	number  int
	packet  *packet.Packet
	table   table
	missed  bool // the sender has found a gap in the receiver's frames
	leaving bool
	bounced bool // it comes from the network, to say that from has no connection
}

// peer is what one node knows of another.
type peer struct {
	node           *Node
	lastHeard      time.Time
	sent, received int
	table          table
}

// The caller of the next four methods holds the mutex.

func (n *Node) meet(other *Node) *peer {
	if n.peers[other.id] == nil {
		n.peers[other.id] = &peer{node: other, lastHeard: time.Now()}
	}
	return n.peers[other.id]
}

func (n *Node) transmit(p *peer, f frame) {
	p.sent++ // even if the frame is lost here, so that the peer finds the gap
	f.from, f.number, f.table = n, p.sent, n.table
	switch {
	case !n.connected:
	case n.frozen:
		n.unsent = append(n.unsent, func() { n.carry(f, p.node) })
	default:
		n.carry(f, p.node)
	}
}

// greet sends a frame to each node that is known or listed, and forgets those that have been neither listed nor heard.
func (n *Node) greet() {
	if !n.connected || n.frozen {
		return
	}
	n.listedAt = time.Now()
	for _, other := range n.nodes {
		p := n.peers[other.id]
		listed := time.Since(other.listedAt) < membershipTTL
		switch {
		case other == n:
		case listed && other.connected:
			n.transmit(n.meet(other), frame{})
		case p == nil:
		case !listed && time.Since(p.lastHeard) > silenceLimit:
			n.push(func() { n.forget(other, peers.ErrUnreachable) })
		default:
			n.transmit(p, frame{})
		}
	}
}

// push queues an event for the one goroutine that calls the bus.
func (n *Node) push(event func()) {
	n.events = append(n.events, event)
	n.changed.Broadcast()
}

// runEvents returns once the node has closed.
func (n *Node) runEvents() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for !n.closed {
		if n.frozen || len(n.events) == 0 {
			n.changed.Wait()
			continue
		}
		event := n.events[0]
		n.events = n.events[1:]
		n.mu.Unlock()
		event()
		n.mu.Lock()
	}
}

func (n *Node) heartbeat() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.ended {
		n.greet()
		time.AfterFunc(heartbeatPeriod, n.heartbeat)
	}
}

func (n *Node) receive(f frame) {
	if f.bounced {
		n.forget(f.from, peers.ErrUnreachable)
		return
	}
	n.mu.Lock()
	isNew := n.peers[f.from.id] == nil
	p := n.meet(f.from)
	gap := f.number != p.received+1
	interrupted := f.missed || gap && p.received != 0
	old := p.table
	p.lastHeard, p.received, p.table = time.Now(), f.number, f.table
	if gap || isNew {
		n.transmit(p, frame{missed: gap})
	}
	n.mu.Unlock()

	if interrupted {
		n.bus.Interrupt(f.from.id, peers.ErrUnreachable)
	}
	n.replaceTable(f.from, old, f.table)
	if f.packet != nil {
		n.bus.Receive(f.from.id, f.packet)
	}
	if f.leaving {
		n.forget(f.from, errPeerClosed)
	}
}

func (n *Node) replaceTable(of *Node, old, next table) {
	for address := range old {
		n.bus.SetRemote(of.id, address, next[address])
	}
	for address, consumers := range next {
		n.bus.SetRemote(of.id, address, consumers)
	}
}

func (n *Node) forget(other *Node, cause error) {
	n.mu.Lock()
	p := n.peers[other.id]
	delete(n.peers, other.id)
	n.mu.Unlock()
	if p != nil {
		n.replaceTable(other, p.table, nil)
		n.bus.Interrupt(other.id, cause)
	}
}
