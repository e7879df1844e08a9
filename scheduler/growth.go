package scheduler

import (
	"github.com/vertigo/vertigo/internal/core"
)

// growth follows the length of one queue from check to check.
type growth struct {
	last, reported int
}

// due reports whether a queue that was long at the last check has grown since, to twice what was last reported.
// So a burst that is being worked off is not reported.
func (g *growth) due(length int) bool {
	due := g.last >= core.LongQueue && length > g.last && length >= 2*g.reported
	g.last = length
	switch {
	case due:
		g.reported = length
	case length < core.ShortQueue:
		g.reported = 0
	}
	return due
}

// checkQueues logs the queues that keep growing. It looks only at contexts that have reported a long queue.
func (w *watchdog) checkQueues() {
	rt := w.scheduler.rt
	for _, p := range w.scheduler.pools() {
		if queued := int(p.queued.Load()); p.growth.due(queued) {
			rt.Logger.Warn("a pool's queue keeps growing", "pool", p.name, "queued", queued, "size", p.size)
		}
	}
	posts := map[*core.Context]growth{}
	for c, queued := range rt.LongQueues() {
		g := w.posts[c]
		if g.due(queued) {
			c.Logger().Warn("a context's queue of posted tasks keeps growing", "queued", queued)
		}
		posts[c] = g
	}
	w.posts = posts
}
