package storeclient

import (
	"encoding/binary"
	"time"

	"github.com/vertigo/vertigo/internal/store/records"
)

// Stamp returns bytes that no other call returns, on any node. They sort after this client's earlier ones, and
// after those that its predecessor on the store has committed, whatever the clock has done.
func (c *Client) Stamp() string {
	now := uint64(max(time.Now().UnixNano(), 0))
	for {
		last := c.clock.Load()
		if next := max(last+1, now); c.clock.CompareAndSwap(last, next) {
			stamp := binary.BigEndian.AppendUint64(make([]byte, 0, records.StampSize), next)
			return string(stamp) + c.Lease().ID[:records.StampSize-len(stamp)]
		}
	}
}

// Clock returns the time of the latest stamp.
func (c *Client) Clock() uint64 { return c.clock.Load() }

// Observe makes later stamps sort after those that another writer had made by its clock.
func (c *Client) Observe(clock uint64) {
	for last := c.clock.Load(); last < clock && !c.clock.CompareAndSwap(last, clock); last = c.clock.Load() {
	}
}
