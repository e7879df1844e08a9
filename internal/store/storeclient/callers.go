package storeclient

import (
	"context"
	"fmt"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/shed"
	"github.com/vertigo/vertigo/internal/store/storage"
)

var errTooLate = fmt.Errorf("%w: the store is overloaded, and too little time was left for a commit", context.DeadlineExceeded)

// callers is the gate of one sort of caller that waits for its own commit.
type callers struct {
	gate     Gate
	overload shed.Estimate
}

// commitThrough commits writes once the window lets them in, unless their caller would have left before the outcome.
func (m *committer) commitThrough(ctx context.Context, via *callers, applied func(), writes []storage.Write) error {
	change := &Change{Writes: writes}
	if len(writes) == 0 {
		return m.submitAndWait(ctx, change, applied)
	}
	if !m.Congested() {
		via.overload.Clear()
		return m.submitAndWait(ctx, change, applied)
	}
	m.writing.Add(1) // a close waits for it here as it would in the queue
	defer m.writing.Done()
	rt := m.link.rt
	work := shed.Work{Queued: rt.Now()}
	change.ticket = &Ticket{Gate: &via.gate}
	err := m.awaitEntry(ctx, change.ticket)
	deadline, ends := ctx.Deadline()
	if ends {
		work.Began = rt.Now()
		work.Deadline = rt.InstantOf(deadline)
		if via.overload.Admits(work) && err == nil {
			defer via.overload.Ended(work, rt)
		} else if err == nil {
			err = errTooLate
		}
	}
	if err != nil {
		m.Leave(change.ticket)
		return err
	}
	return m.submitAndWait(ctx, change, applied)
}

// awaitEntry returns with the ticket no longer waiting.
func (m *committer) awaitEntry(ctx context.Context, t *Ticket) error {
	for {
		var resumed executor.Signal
		t.Resume = resumed.Fire
		if m.Enter(t) {
			return nil
		}
		err := resumed.Wait(ctx)
		if err != nil {
			m.Recall(t)
			return err
		}
	}
}
