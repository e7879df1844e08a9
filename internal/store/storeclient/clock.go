package storeclient

import (
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// clock is the time of a client's stamps. Any goroutine may advance it, and it never runs back. Each commit stores
// it in the lease's record, from which the other writers and the next one observe it.
type clock struct{ latest atomic.Uint64 }

func (c *clock) stamp(l *Lease) string {
	stamp := binary.BigEndian.AppendUint64(make([]byte, 0, records.StampSize), c.Tick())
	return string(stamp) + l.ID[:records.StampSize-len(stamp)]
}

// Tick returns the time of a new stamp, which is later than that of any so far.
func (c *clock) Tick() uint64 {
	now := uint64(max(time.Now().UnixNano(), 0))
	for {
		last := c.latest.Load()
		next := max(last+1, now)
		if c.latest.CompareAndSwap(last, next) {
			return next
		}
	}
}

// Clock returns the time of the latest stamp.
func (c *clock) Clock() uint64 { return c.latest.Load() }

// Now returns a time that is no earlier than any stamp so far, nor than the time of day.
func (c *clock) Now() uint64 { return max(c.Clock(), uint64(max(time.Now().UnixNano(), 1))) }

// Observe makes later stamps sort after those that another writer had made by its clock.
func (c *clock) Observe(other uint64) {
	for last := c.latest.Load(); last < other && !c.latest.CompareAndSwap(last, other); last = c.latest.Load() {
	}
}

// observeWriter decodes a lease's record and observes its clock, since this node may go on with that writer's work.
func (c *clock) observeWriter(lease string, record storage.Record) (*storev1.Writer, error) {
	writer, err := records.DecodeWriter(lease, record.Value)
	if err != nil {
		return nil, err
	}
	c.Observe(writer.GetClock())
	return writer, nil
}
