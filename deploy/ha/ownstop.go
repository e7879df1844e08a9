package ha

import (
	"context"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/internal/stats"
)

// settleTimeout is how long a closing node waits to learn whether a busy instance has asked to stop.
const settleTimeout = time.Second

// noteOwnStop records that the deployment is stopping or has ended, unless that may be the doing of the runtime or
// of this package. The caller looks first, because both set their flags before they stop anything.
func (l *lease) noteOwnStop(stopping bool) {
	if stopping && !l.cancelled.Load() && !l.group.stopsAll.Load() {
		l.ownStop.Store(true)
	}
}

func isStopping(in core.Observable) bool {
	return slices.Contains([]string{"draining", "stopping", "closing", "ended"}, in.Status().Stage)
}

func keepsRunning(in core.Observable) bool { return !isStopping(in) }

// instancesByToken returns the failover deployments' own instances. One that is between two lives has no context,
// so the runtime's list of contexts would not do.
func (g *Group) instancesByToken() map[uint64][]core.Observable {
	all, byToken := core.Collection{EachAddress: func(stats.Address) {}}, map[uint64][]core.Observable{}
	g.rt.Collect(&all)
	for _, generation := range all.Generations {
		if token := generation.Group.Token; token != 0 {
			byToken[token] = slices.AppendSeq(byToken[token], generation.Instances)
		}
	}
	return byToken
}

// isStopping reports whether every instance has begun to stop. A node may lose all its leases at once, so it
// collects the instances only if some context is stopping.
func (l *lease) isStopping() bool {
	return slices.ContainsFunc(l.instances(), func(c *core.Context) bool {
		in, ok := c.Supervisor().(instance.Instance)
		return ok && isStopping(in)
	}) && !slices.ContainsFunc(l.group.instancesByToken()[l.token], keepsRunning)
}

// noteOwnStops tells the deployments that are stopping of their own accord, which end for good, from those that the
// closing runtime is about to stop.
func (g *Group) noteOwnStops(ctx context.Context) {
	defer g.stopsAll.Store(true)
	byToken := g.instancesByToken()
	if g.handOver { // else they all end for good
		settle(ctx, byToken)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, l := range g.held {
		l.noteOwnStop(!slices.ContainsFunc(byToken[l.token], keepsRunning))
	}
}

// settle waits for each instance to have taken up a stop that was asked for before now.
func settle(ctx context.Context, byToken map[uint64][]core.Observable) {
	limit, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	reached := map[*core.Context]signal{}
	for _, instances := range byToken {
		for _, in := range instances {
			life := in.Life()
			if keepsRunning(in) {
				reached[life] = newSignal()
				life.Control(reached[life].raise)
			}
		}
	}
	for life, done := range reached {
		select {
		case <-done:
		case <-life.Done():
		case <-limit.Done():
		}
	}
}
