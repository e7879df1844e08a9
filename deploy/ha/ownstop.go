package ha

import (
	"context"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
)

// settleTimeout is how long a closing node waits to learn whether a busy instance has asked to stop.
const settleTimeout = time.Second

// noteOwnStop records that the deployment is stopping or has ended, unless that may be the doing of the runtime or
// of this package. The caller looks first, because those set their flags before they stop anything.
func (l *lease) noteOwnStop(stopping bool) {
	if stopping && !l.cancelled.Load() && !l.group.stopsAll.Load() {
		l.ownStop.Store(true)
	}
}

// keepsRunning reports whether c is one of the deployment's own instances, and has not begun to stop.
func (l *lease) keepsRunning(c *core.Context) bool { return c.Group().Token == l.token && !stopping(c) }

func stopping(c *core.Context) bool {
	in, ok := c.Supervisor().(instance.Instance)
	return ok && slices.Contains([]string{"draining", "stopping", "closing", "ended"}, in.Status().Stage)
}

// noteOwnStops tells the deployments that are stopping of their own accord, which end for good, from those that the
// closing runtime is about to stop.
func (g *Group) noteOwnStops(ctx context.Context) {
	defer g.stopsAll.Store(true)
	byToken := map[uint64][]*core.Context{}
	g.mu.Lock()
	leases := map[uint64]*lease{}
	for _, l := range g.held {
		leases[l.token] = l
	}
	g.mu.Unlock()
	for _, c := range g.rt.Contexts() {
		if token := c.Group().Token; token != 0 && leases[token] != nil {
			byToken[token] = append(byToken[token], c)
		}
	}
	if g.handOver { // else they all end for good
		settle(ctx, byToken)
	}
	for token, l := range leases {
		l.noteOwnStop(len(byToken[token]) > 0 && !slices.ContainsFunc(byToken[token], l.keepsRunning))
	}
}

// settle waits for each instance to have taken up a stop that was asked for before now.
func settle(ctx context.Context, byToken map[uint64][]*core.Context) {
	limit, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	reached := map[*core.Context]signal{}
	for _, instances := range byToken {
		for _, c := range instances {
			if !stopping(c) {
				reached[c] = newSignal()
				c.Control(reached[c].raise)
			}
		}
	}
	for c, done := range reached {
		select {
		case <-done:
		case <-c.Done():
		case <-limit.Done():
		}
	}
}
