// Package cluster joins the event buses of several processes through NATS:
//
//	node, err := cluster.Connect("nats://localhost:4222")
//	...
//	rt, err := vertigo.New(vertigo.WithCluster(node))
//
// The same verticles then run unchanged. NATS carries the messages, and JetStream, which must be enabled,
// keeps the list of nodes. Delivery between nodes is at most once.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/peers"
)

var (
	// ErrDisconnected means that this node has lost its connection to NATS. It keeps trying to get it back.
	ErrDisconnected = peers.ErrDisconnected
	// ErrUnreachable means that another node vanished without closing, or that messages to or from it were lost.
	ErrUnreachable = peers.ErrUnreachable

	errNodeClosed = fmt.Errorf("%w: the other node has closed", eventbus.ErrGone)
	errClosed     = fmt.Errorf("%w: this node has closed", eventbus.ErrGone)
)

// Node is one runtime's connection to a cluster. Its methods may be called from any goroutine.
type Node struct {
	link *link
}

// Connect connects to NATS. url is one server's, or several separated by commas. Give the node to
// vertigo.WithCluster, which closes it with the runtime. Connect blocks its goroutine: see [JoinTimeout].
func Connect(url string, opts ...Option) (*Node, error) {
	s, err := settingsOf(opts)
	if err == nil && strings.Trim(url, ", ") == "" {
		err = errors.New("the URL is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	l := newLink(s)
	if err := l.connect(url); err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	return &Node{l}, nil
}

// ID returns the node's id, which is random.
func (n *Node) ID() string { return n.link.id }

// Link makes the node an eventbus.Transport. Only the runtime calls it.
func (n *Node) Link() core.Cluster {
	if n == nil || n.link == nil {
		return nil
	}
	return n.link
}

// Close closes a node that no runtime has taken, such as when vertigo.New refuses another option.
// Closing again, or after the runtime has, does nothing.
func (n *Node) Close() error {
	limit, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	n.link.Close(limit)
	return nil
}

// Stats are a node's statistics. What is dropped after it has reached the bus is a dead letter there.
type Stats struct {
	// Connected says whether NATS can be reached, and Peers is how many other nodes are known.
	Connected bool
	Peers     int
	// Sent and Received count messages and answers.
	Sent, Received uint64
	// Undelivered counts the messages that were accepted here and may have been lost: whatever another node had not
	// finished with when it, or a connection, failed. It stays zero while all is well.
	Undelivered uint64
	// MissedFrames counts the NATS messages, each of one or more of ours, that other nodes sent and that never came.
	MissedFrames uint64
	// Malformed counts what came on this node's subjects and could not be understood, and the messages of a node
	// that is refused as too old.
	Malformed uint64
}

// Stats returns the node's statistics.
func (n *Node) Stats() Stats {
	l := n.link
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := l.stats
	for _, p := range l.peers {
		if p.inSync {
			stats.Peers++
		}
	}
	return stats
}
