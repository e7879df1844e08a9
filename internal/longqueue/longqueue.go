// Package longqueue lists the contexts that have many posted tasks waiting, so that the watchdog need not scan them all.
package longqueue

import (
	"iter"
	"sync"

	"github.com/vertigo/vertigo/internal/core"
)

const (
	// Long is the length from which the watchdog reports a queue that keeps growing.
	Long = 10_000
	// Short is the length below which it forgets that queue.
	Short = Long / 2

	// noteEvery spares most posts to a long queue the look-up. If racing posts miss one multiple, a queue that is
	// growing soon reaches the next.
	noteEvery = 128
)

var lists = core.NewService(func(*core.Runtime) *sync.Map { return new(sync.Map) })

// Note is called after a post, and lists c for the watchdog if many posted tasks are waiting.
func Note(c *core.Context) {
	if n := c.Posted(); n >= Long && n%noteEvery == 0 && !c.Runtime().NoWatchdog {
		lists.Of(c.Runtime()).LoadOrStore(c, nil)
	}
}

// All yields the listed contexts with their numbers of posted tasks, and drops those that have few left.
func All(rt *core.Runtime) iter.Seq2[*core.Context, int] {
	return func(yield func(*core.Context, int) bool) {
		listed := lists.Of(rt)
		for key := range listed.Range {
			c := key.(*core.Context)
			if n := c.Posted(); n < Short {
				listed.Delete(c)
			} else if !yield(c, n) {
				return
			}
		}
	}
}
