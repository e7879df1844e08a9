// Package testlink joins the runtimes of one testing/synctest bubble into a cluster, in place of package cluster and NATS.
//
// It keeps that package's contract and its times: packets between two nodes stay in order, both nodes are interrupted
// once they find that some were lost, and a node that is gone is forgotten. It has no flow control or limit on size.
package testlink

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/peers"
)

// Network stands for NATS. Its mutex guards its nodes too.
type Network struct {
	seed     uint64
	maxDelay time.Duration

	mu    sync.Mutex
	nodes []*Node
	paths map[[2]*Node]*path
}

// path is one direction between two nodes. Each has its own dice, so that traffic elsewhere does not change its delays.
type path struct {
	dice        *rand.Rand
	lastArrival time.Time
	cut         bool
}

// New returns a network on which each frame takes up to maxDelay, as the seed has it.
func New(seed uint64, maxDelay time.Duration) *Network {
	return &Network{seed: seed, maxDelay: maxDelay, paths: map[[2]*Node]*path{}}
}

func (w *Network) path(from, to *Node) *path {
	ends := [2]*Node{from, to}
	if w.paths[ends] == nil {
		w.paths[ends] = &path{dice: rand.New(rand.NewPCG(w.seed, uint64(from.index<<16|to.index)))}
	}
	return w.paths[ends]
}

// carry has a frame arrive later than the last on its path, which in a bubble keeps them in order. The caller holds mu.
func (w *Network) carry(f frame, to *Node) {
	p := w.path(f.from, to)
	delay := time.Duration(p.dice.Int64N(int64(w.maxDelay) + 1))
	delay = max(delay, time.Until(p.lastArrival)) + 1
	p.lastArrival = time.Now().Add(delay)
	time.AfterFunc(delay, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch {
		case p.cut:
		case to.connected:
			to.push(func() { to.receive(f) })
		case !f.bounced:
			w.carry(frame{from: to, bounced: true}, f.from)
		}
	})
}

// CutPair loses the frames between two nodes, or with false no longer does. Each finds the other silent, but not gone.
func (w *Network) CutPair(a, b *Node, cut bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.path(a, b).cut = cut
	w.path(b, a).cut = cut
}

// Cut ends the node's connection, or with false gives it back. Another node forgets it as soon as a frame bounces.
func (n *Node) Cut(cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ended || n.connected != cut {
		return
	}
	n.connected = !cut
	if cut {
		n.unsent = nil
		n.push(func() { n.bus.Interrupt("", peers.ErrDisconnected) })
		return
	}
	for _, p := range n.peers {
		p.lastHeard = time.Now() // their silence was this node's
	}
	n.greet()
}

// Kill is Cut for good. The runtime must still be closed, to end its goroutines.
func (n *Node) Kill() {
	n.Cut(true)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ended = true
}

// Freeze holds all that the node sends and receives, or with false lets it go on. The others find it silent, and in the
// end forget it.
func (n *Node) Freeze(frozen bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.frozen = frozen
	if frozen {
		return
	}
	for _, send := range n.unsent {
		send()
	}
	n.unsent = nil
	n.changed.Broadcast()
}
