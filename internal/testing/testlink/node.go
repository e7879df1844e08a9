package testlink

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// These errors stand for those of package cluster.
var (
	errPeerClosed = fmt.Errorf("%w: the other node has closed", eventbus.ErrGone)
	errClosed     = fmt.Errorf("%w: this node has closed", eventbus.ErrGone)
	errNoCodec    = fmt.Errorf("%w: the test link carries no bodies of the bus", eventbus.ErrType)
)

// Node is one runtime's end of a network, for vertigo.WithCluster.
type Node struct {
	*Network
	id      string
	index   int
	store   storage.Backend
	bus     packet.LocalBus
	running sync.WaitGroup
	changed sync.Cond // for runEvents

	connected, frozen bool
	ended             bool // it is killed or closed, and never connects again
	closed            bool
	listedAt          time.Time // when it last renewed its membership
	table             table
	withdrawn         bool
	peers             map[string]*peer
	events, unsent    []func()
}

// link is a Node as its runtime sees it.
type link struct{ *Node }

// Add returns a new node, for which store is the cluster's own.
func (w *Network) Add(id string, store storage.Backend) *Node {
	w.mu.Lock()
	defer w.mu.Unlock()
	n := &Node{Network: w, id: id, index: len(w.nodes), store: store, peers: map[string]*peer{}}
	n.changed.L = &w.mu
	w.nodes = append(w.nodes, n)
	return n
}

// Link makes the node an eventbus.Transport.
func (n *Node) Link() core.Cluster { return peers.Link(link{n}) }

func (l link) NodeID() string                                     { return l.id }
func (l link) OpenStore(context.Context) (storage.Backend, error) { return l.store, nil }
func (l link) Encode(any) (packet.Encoded, error)                 { return packet.Encoded{}, errNoCodec }
func (l link) Decode(packet.Encoded, reflect.Type) (any, error)   { return nil, errNoCodec }
func (l link) CheckType(reflect.Type)                             {}
func (l link) Sentinels() map[string]error                        { return nil }

func (l link) Attach(_ *core.Runtime, bus packet.LocalBus) error {
	l.mu.Lock()
	l.bus, l.connected = bus, !l.ended
	l.mu.Unlock()
	l.running.Go(l.runEvents)
	l.heartbeat()
	return l.AwaitAnnounced(context.Background())
}

func (l link) Send(node string, p packet.Packet) (full bool, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return false, errClosed
	case !l.connected:
		return false, peers.ErrDisconnected
	case l.peers[node] == nil:
		return false, peers.ErrUnreachable
	}
	p.Body.Data, p.Headers = bytes.Clone(p.Body.Data), slices.Clone(p.Headers)
	l.transmit(l.peers[node], frame{packet: &p})
	return false, nil
}

func (l link) Connected() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.connected
}

func (l link) Knows(node string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.peers[node] != nil
}

func (l link) Silent(node string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.peers[node] != nil && time.Since(l.peers[node].lastHeard) > silenceLimit
}

func (l link) Probe(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if p := l.peers[node]; p != nil {
		l.transmit(p, frame{})
	}
}

func (l link) Announce(address string, consumers packet.Consumers) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.withdrawn {
		return
	}
	next := maps.Collect(maps.All(l.table))
	next[address] = consumers
	l.table = next
	l.greet()
}

// AwaitAnnounced needs no acknowledgement, since a frame's delay is bounded.
func (l link) AwaitAnnounced(ctx context.Context) error {
	return core.Sleep(ctx, 2*l.maxDelay+time.Microsecond)
}

func (l link) Withdraw(ctx context.Context) {
	l.mu.Lock()
	l.table, l.withdrawn = nil, true
	l.greet()
	l.mu.Unlock()
	_ = l.AwaitAnnounced(ctx) // the close goes on in any case
}

func (l link) Close(context.Context) {
	l.mu.Lock()
	for _, p := range l.peers {
		l.transmit(p, frame{leaving: true})
	}
	l.connected, l.ended, l.closed = false, true, true
	l.changed.Broadcast()
	l.mu.Unlock()
	l.running.Wait()
	l.bus.Interrupt("", errClosed)
}
