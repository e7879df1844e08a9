package storeclient

// Each node of a cluster takes the lowest place that no live node has, and says so in its lease's record. So one that
// is restarted has its old place again, by which its verticles are the same senders as before.
//
// A node reads the others' records after it has committed its own. So of two that take one place at once, one at least
// finds out, and takes another. If that fails they share it, which only makes one's sends wait for the other's.

// Place returns this node's, or zero outside a cluster.
func (c *Client) Place() uint32 { return c.place }

// takePlace is part of open.
func (c *Client) takePlace(own *sharedLease) {
	for tries := 1; tries <= maxTries; tries++ {
		c.place = 1
		for c.watcher.isTaken(c.place) {
			c.place++
		}
		own.place.Store(c.place)
		if c.CommitBookkeeping(c.link.ctx) != nil || c.watcher.readWriters() != nil || !c.watcher.isTaken(c.place) {
			return
		}
		if c.link.pause(tries) != nil || c.watcher.readWriters() != nil {
			return
		}
	}
}

// isTaken leaves out a node that the bus does not know. That has most likely been killed, though its lease still holds.
func (w *watcher) isTaken(place uint32) bool {
	for _, other := range w.leases {
		writer := other.writer
		if writer.GetPlace() == place && !writer.GetRevoked() && w.peers.Knows(writer.GetNode()) {
			return true
		}
	}
	return false
}
