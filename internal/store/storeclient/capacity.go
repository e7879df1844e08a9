package storeclient

import (
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// Work for the store is weighed in bytes: those of its values, and writeWeight for each write.
const writeWeight = 512

// The bounds of capacity.limit, and what it is before anything has been measured.
const (
	minLimit   = 2 * writeWeight
	firstLimit = 256 * writeWeight
	maxLimit   = 16 << 20
)

// A group should take groupTime, and fixedShare times what even the smallest commit takes. So a distant store still
// spends most of its time on writes.
const (
	groupTime  = 50 * time.Millisecond
	fixedShare = 4
)

func weigh(writes []storage.Write) (weight int64) {
	for i := range writes {
		weight += writeWeight + int64(len(writes[i].Value))
	}
	return weight
}

// capacity is what the commits so far say of the store's speed.
type capacity struct {
	rate     float64       // weight a second
	fixed    time.Duration // what the smallest commit takes
	last     time.Duration // what the last one took, or zero before the first
	change   int64         // the weight of a recent change
	measured bool          // rate is more than a guess
}

func newCapacity() capacity {
	return capacity{rate: firstLimit / (2 * groupTime).Seconds(), change: writeWeight}
}

func (c *capacity) groupTime() time.Duration { return groupTime + fixedShare*c.fixed }

// limit is the weight of two groups: one that is being committed, and the next.
func (c *capacity) limit() int64 {
	return int64(min(max(2*c.rate*c.groupTime().Seconds(), minLimit), maxLimit))
}

// measure learns from a commit of that weight, in which so many changes had writes.
func (c *capacity) measure(weight int64, changes int, took time.Duration) {
	took = max(took, time.Microsecond)
	switch {
	case c.last == 0: // a full group must not pass for the smallest, since a flood would never bring a smaller one
		c.fixed = took / time.Duration(max(changes, 1))
	case took < c.fixed:
		c.fixed = took
	case changes <= 1 || c.limit() <= 2*minLimit: // it takes two, so that a stall does not pass for the store's distance
		c.fixed = min(took, c.last)
	}
	c.last = took
	if changes == 0 {
		return
	}
	c.change = (c.change + weight/int64(changes)) / 2
	// A quick group shows only the least that the store can do, since a fuller one might have taken no longer.
	rate := float64(weight) / took.Seconds()
	if !c.measured || rate > c.rate || took > c.groupTime() {
		c.rate = max(rate, minLimit/(2*c.groupTime()).Seconds())
	}
	c.measured = true
}
