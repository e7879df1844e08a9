package core

import (
	"iter"
	"sync"
)

const (
	// LongQueue is the length from which the watchdog reports a queue that keeps growing.
	LongQueue = 10_000
	// ShortQueue is the length below which the watchdog forgets that queue.
	ShortQueue = LongQueue / 2

	// noteEvery spares most posts to a long queue the look-up. If racing posts miss one multiple, a queue that is
	// growing soon reaches the next.
	noteEvery = 128
)

// longQueues lists the contexts that have many posted tasks waiting, so that the watchdog need not scan them all.
var longQueues = NewService(func(*Runtime) *sync.Map { return new(sync.Map) })

// NoteLongQueue is called after a post, and lists c for the watchdog if many posted tasks are waiting.
func (c *Context) NoteLongQueue() {
	if n := c.Posted(); n >= LongQueue && n%noteEvery == 0 && !c.Runtime().NoWatchdog {
		longQueues.Of(c.Runtime()).LoadOrStore(c, nil)
	}
}

// LongQueues yields the listed contexts with their numbers of posted tasks, and drops those that have few left.
func (rt *Runtime) LongQueues() iter.Seq2[*Context, int] {
	return func(yield func(*Context, int) bool) {
		listed := longQueues.Of(rt)
		for key := range listed.Range {
			c := key.(*Context)
			if n := c.Posted(); n < ShortQueue {
				listed.Delete(c)
			} else if !yield(c, n) {
				return
			}
		}
	}
}
