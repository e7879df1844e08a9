package storeclient

import (
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// probe has the bus try each node that has a lease. Interruptions are told of one that it finds gone.
func (c *Client) probe() {
	for _, other := range c.watcher.leases {
		if node := other.writer.GetNode(); !other.writer.GetRevoked() && c.peers.Knows(node) {
			other.known = true
			c.peers.Probe(node)
		}
	}
}

// revokeLost revokes the leases of the nodes that the bus has lost.
func (c *Client) revokeLost() {
	if !c.peers.Connected() {
		c.watcher.distrust.Store(reconnectRounds)
	}
	for lease, other := range c.watcher.leases {
		lost := other.known && !other.writer.GetRevoked() && !c.peers.Knows(other.writer.GetNode())
		if !lost || c.watcher.distrust.Load() > 0 {
			continue
		}
		if latest := c.reread(lease); latest != nil { // it may have committed since the last round
			c.revoke(lease, latest, "NATS has lost it")
		}
	}
}

// reread returns nil if the lease has no record, or that cannot be read.
func (c *Client) reread(lease string) *watched {
	if c.CatchUp(c.ctx) != nil {
		return nil
	}
	record, err := c.Get(c.ctx, records.WriterKey(lease))
	if err != nil || !record.Found {
		return nil
	}
	writer, err := c.decodeWriter(lease, record)
	if err != nil {
		return nil
	}
	return &watched{writer: writer, version: record.Version}
}

// revoke ends a lease, unless its record has changed. A later round makes up for any failure.
func (c *Client) revoke(lease string, other *watched, reason string) {
	writer := proto.CloneOf(other.writer)
	writer.Revoked = true
	switch {
	case other.writer.GetRevoked():
	case c.CommitBookkeeping(c.ctx, storage.Put(records.WriterKey(lease), records.Encode(writer)).If(other.version)) == nil:
		c.rt.Logger.Warn("a node is taken for dead, and loses its keys and locks", "node", writer.GetNode(), "reason", reason)
	default: // most often another node was first
		if latest := c.reread(lease); latest == nil || !latest.writer.GetRevoked() {
			return
		}
	}
	leases := maps.Clone(c.watcher.leases)
	leases[lease] = &watched{writer: writer}
	c.setLeases(leases)
}
