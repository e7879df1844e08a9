package executor

import "context"

const (
	// budget is how many calls that may wait, and need not, a task makes in a row before it yields.
	budget = 64
	// maxWakeUps is how many wake-ups in a row go ahead of a task that has not begun. After that they alternate.
	maxWakeUps = 32
)

// ConsumeBudget is called by whatever may wait and did not have to. Now and then it ends the calling task's slice,
// which a loop of such calls would otherwise keep for ever. The caller holds no lock.
func ConsumeBudget() {
	if f := Current(); f != nil {
		f.consumeBudget()
	}
}

func (f *Fiber) consumeBudget() {
	f.spent++
	if f.spent < budget || f.IsControl() {
		return
	}
	f.lane.sliceLeft, f.lane.current.wakeUps = 0, maxWakeUps // a task of its own mailbox goes first too
	f.suspend(context.Background(), new(Signal), true)
}

// wakeUpGivesWay reports whether the next urgent task, which must exist, is to let an ordinary one go first.
// The runtime's own tasks never give way, since they order the steps of a start or a stop.
func (m *Mailbox) wakeUpGivesWay(next *Port) bool {
	switch {
	case next.traits&deferrable == 0:
		return false
	case m.wakeUps < maxWakeUps:
		m.wakeUps++
		return false
	}
	m.wakeUps--
	return true
}
