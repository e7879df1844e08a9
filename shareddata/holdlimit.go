package shareddata

import (
	"fmt"
	"time"
)

const (
	firstHoldLimit   = 250 * time.Millisecond
	longestHoldLimit = 30 * time.Second
	maxLate          = 5
)

var errTooSlow = fmt.Errorf("%w: the key was written %d times while the function ran; does it wait for such a write?",
	ErrBusy, maxLate)

// holdLimit is how long an update's function holds up the other writes to its key. Without a limit, one that waits
// for such a write would never end. The limit grows each time that it is passed, so that a slow update gets through.
type holdLimit struct {
	longest time.Duration // of the calls that were late
	late    int
}

func (p *holdLimit) limit() time.Duration {
	return min(max(firstHoldLimit<<p.late, 2*p.longest), longestHoldLimit)
}

// overran notes a call that took so long that others went first.
func (p *holdLimit) overran(took time.Duration) { p.longest, p.late = max(p.longest, took), p.late+1 }

func (p *holdLimit) exhausted() bool { return p.late >= maxLate }
