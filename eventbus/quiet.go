package eventbus

import (
	std "context"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
)

// stallAfter is how long a closing bus may make no progress before paused consumers are suspected.
const stallAfter = 250 * time.Millisecond

// ownedBus keeps the runtime's callbacks out of Bus's methods.
type ownedBus Bus

// OnPhase lets the bus fall quiet, so that a pipeline empties whatever order it was deployed in. Verticles
// may keep each other busy for ever, so it takes at most half the time; undeploying then stops them.
func (o *ownedBus) OnPhase(phase core.Phase, req *stopping.Request) {
	cluster := o.rt.Cluster
	if cluster != nil && phase == core.Release {
		cluster.Close(req.GraceContext)
	}
	if phase != core.Flush {
		return
	}
	limit, cancel := req.FirstHalf()
	defer cancel()
	if cluster != nil {
		cluster.Withdraw(limit) // other nodes' messages are intake too
	}
	for limit.Err() == nil && !(*Bus)(o).quiet(limit) {
	}
}

// quiet waits for the messages and tasks that there are now, and reports whether they left no others.
func (b *Bus) quiet(limit std.Context) bool {
	receivers := b.receivers()
	accepted, finished := totals(receivers)
	stalled, cancel := std.WithTimeout(limit, stallAfter)
	defer cancel()
	for _, r := range receivers {
		if r.flush(stalled, true) == nil {
			continue
		}
		if _, now := totals(receivers); now == finished {
			releasePaused(receivers)
		}
		return false
	}

	if b.remote.outside.Wait(limit) != nil {
		return false
	}
	var passed executor.Latch
	for _, c := range b.rt.Contexts() {
		c.AwaitTimerCalls(limit)
		c.AwaitPending(limit)
		c.Barrier(&passed)
	}
	if passed.Wait(limit) != nil {
		return false
	}
	now, _ := totals(b.receivers())
	return now == accepted
}

// receivers returns those that have a consumer, replaced and leaving ones too, and those between two lives.
// Most are there twice.
func (b *Bus) receivers() []*receiver {
	var receivers []*receiver
	for _, c := range b.rt.Contexts() {
		for _, resource := range c.Resources() {
			if consumer, ok := resource.(*ownedConsumer); ok {
				if r := (*Consumer)(consumer).current(); r != nil {
					receivers = append(receivers, r)
				}
			}
		}
	}
	b.routes.mu.Lock()
	defer b.routes.mu.Unlock()
	routes := b.routes.all()
	if b.rt.TestScheduler != nil { // the table's order differs from one process to the next
		slices.SortFunc(routes, func(a, b *route) int { return strings.Compare(a.name, b.name) })
	}
	for _, r := range routes {
		receivers = append(receivers, r.receivers.Load().list...)
	}
	return receivers
}

func totals(receivers []*receiver) (accepted, finished uint64) {
	for _, r := range receivers {
		accepted += r.acceptedSoFar()
		finished += r.finished.Load()
	}
	return accepted, finished
}

// releasePaused closes the paused consumers that somebody waits on, which would hold the close to its deadline.
func releasePaused(receivers []*receiver) {
	for _, r := range receivers {
		r.mu.Lock()
		awaited := r.flow.paused && (r.route.waiting.Load() > 0 ||
			slices.ContainsFunc(r.flow.backlog.Items(), func(m held) bool { return m.env.asking() != nil }))
		r.mu.Unlock()
		if awaited {
			r.close()
		}
	}
}
