package stats

import (
	"sync"
	"time"
)

// The slowest commit is kept for each of the periods of a minute.
const (
	commitPeriod  = 10 * time.Second
	commitPeriods = 6
)

// Commits are the waits of turns for the store.
type Commits struct {
	Count, Failed uint64
	Total         time.Duration
	Slowest       time.Duration // of the last minute
}

// CommitTimes adds up commits. Its times are since any one moment. The zero value has none.
type CommitTimes struct {
	mu      sync.Mutex
	sum     Commits
	slowest [commitPeriods]struct{ ended, took time.Duration }
}

// Add records a commit.
func (c *CommitTimes) Add(began, ended time.Duration, failed bool) {
	took := ended - began
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sum.Count++
	c.sum.Total += took
	if failed {
		c.sum.Failed++
	}
	if s := &c.slowest[ended/commitPeriod%commitPeriods]; took > s.took || ended-s.ended > commitPeriod {
		s.ended, s.took = ended, took
	}
}

// Read returns the commits so far.
func (c *CommitTimes) Read(now time.Duration) Commits {
	c.mu.Lock()
	defer c.mu.Unlock()
	sum := c.sum
	for _, s := range c.slowest {
		if now-s.ended < commitPeriods*commitPeriod {
			sum.Slowest = max(sum.Slowest, s.took)
		}
	}
	return sum
}
