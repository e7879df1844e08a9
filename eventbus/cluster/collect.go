package cluster

import (
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
)

// collect lists the nodes for a snapshot. Metrics and totals have no use for them.
func (l *link) collect(into *core.Collection) {
	if into.Mailboxes == nil {
		return
	}
	l.mu.Lock()
	nodes := []stats.Node{{ID: l.id, Host: stats.HostName(), Self: true, State: l.stateOf(nil)}}
	for _, p := range l.peers {
		node := stats.Node{ID: p.id, Host: p.host, UsesStore: p.usesStore, State: l.stateOf(p), Silence: time.Since(p.lastHeard), QueuedBytes: p.queue.bytes}
		for key, spent := range p.spending.outstanding {
			node.Unfinished += spent.messages
			used := float64(spent.bytes) / creditBytes
			if spent.window > 0 {
				used = max(used, float64(spent.messages)/float64(spent.window))
			}
			if used > node.Credit.Used || used == node.Credit.Used && key.address < node.Credit.Address {
				node.Credit = stats.Credit{Address: key.address, Messages: spent.messages, Window: spent.window, Used: used}
			}
		}
		nodes = append(nodes, node)
	}
	l.mu.Unlock()
	slices.SortFunc(nodes[1:], func(a, b stats.Node) int { return strings.Compare(a.ID, b.ID) })
	into.Nodes = nodes
}

// stateOf is given nil for this node. The caller holds mu.
func (l *link) stateOf(p *peer) string {
	switch {
	case !l.stats.Connected || l.closing:
		return "disconnected"
	case p != nil && p.silent:
		return "silent"
	case p != nil && !p.inSync:
		return "joining"
	}
	return "connected"
}
