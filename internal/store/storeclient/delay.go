package storeclient

import "time"

// Callers that each wait for a reply fall into two groups which commit in turn, and so pay for twice the commits. Where
// those are costly, the committer gives the callers of a large group a moment to come back and join the next.
const (
	minDelayedGroup = 16
	maxCommitDelay  = 5 * time.Millisecond
)

// commitDelay counts the changes that are expected before the next commit. The committer's mutex guards it.
type commitDelay struct {
	expected int
	arrived  chan struct{} // closed when expected falls to zero, and nil if there is no delay; only the committer sets it
}

func (d *commitDelay) arrive() {
	if d.expected == 0 {
		return
	}
	d.expected--
	if d.expected == 0 {
		close(d.arrived)
	}
}

// expectReturns is called before so many changes are told that they have committed.
func (m *committer) expectReturns(changes int) {
	if changes < minDelayedGroup {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.backlogged { // or else the wait would only slow a burst down
		m.delay = commitDelay{expected: changes, arrived: make(chan struct{})}
	}
}

// awaitReturns waits for the expected changes, for at most half the time that the last commit took. The notifier is
// telling their callers meanwhile.
func (m *committer) awaitReturns(took time.Duration) {
	if m.delay.arrived == nil {
		return
	}
	select {
	case <-m.delay.arrived:
	case <-time.After(min(took/2, maxCommitDelay)):
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.delay = commitDelay{}
}
