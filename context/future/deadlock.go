package future

import (
	std "context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/vertigo/vertigo/scheduler"
)

var errDeadlock = errors.New("future: deadlock: an ordered blocking function awaits another ordered call of the same " +
	"context or queue, which cannot begin until it returns: call that code directly, or use BlockingUnordered")

// awaitHolding is await for a blocking function that has the turn of queue. Every call in that queue whose
// future is still open comes after it.
func (n *node) awaitHolding(ctx std.Context, queue *scheduler.Queue) error {
	limit, cancel := std.WithCancelCause(ctx)
	defer cancel(nil)
	check := &deadlockCheck{queue: queue, root: n, giveUp: cancel, marks: map[*node]*mark{}, dead: map[*edge]bool{}}
	defer check.stop()
	check.start()
	_, err := n.wait(limit)
	if err != nil && ctx.Err() == nil {
		return errDeadlock
	}
	return err
}

// deadlockCheck finds out, for as long as one wait lasts, whether a future is stuck: whether it cannot succeed
// before a call in queue has run. The answer may change, when Then learns its next future or an input of Any fails.
//
// It joins a future's watchers under the lock under which it reads the inputs, so it misses no change, and it
// follows each edge a bounded number of times. Its lock comes before a node's.
type deadlockCheck struct {
	queue  *scheduler.Queue
	root   *node
	giveUp std.CancelCauseFunc

	mu    sync.Mutex
	marks map[*node]*mark // nil once stopped
	dead  map[*edge]bool
	todo  []finding
}

// mark is what a check knows of one future.
type mark struct {
	stuck      bool
	spare      int // how many more inputs must be dead for it to be stuck
	dependents []*edge
}

// finding is an edge to follow, or one that is dead: no value can come along it.
type finding struct {
	edge *edge
	dead bool
}

func (c *deadlockCheck) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.visit(c.root)
	c.work()
}

func (c *deadlockCheck) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for n := range c.marks {
		if n.derived != nil {
			n.mu.Lock()
			delete(n.derived.watchers, c)
			n.mu.Unlock()
		}
	}
	c.marks = nil
}

// tellWatchersAndUnlock passes on a change in the inputs of a derived future. The caller holds mu.
func (n *node) tellWatchersAndUnlock(change finding) {
	var watchers []*deadlockCheck
	if len(n.derived.watchers) > 0 {
		watchers = slices.Collect(maps.Keys(n.derived.watchers))
	}
	n.mu.Unlock()
	for _, c := range watchers {
		c.update(change)
	}
}

func (c *deadlockCheck) update(change finding) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.marks != nil {
		c.todo = append(c.todo, change)
		c.work()
	}
}

func (c *deadlockCheck) work() {
	for len(c.todo) > 0 {
		next := c.todo[len(c.todo)-1]
		c.todo = c.todo[:len(c.todo)-1]
		if next.dead {
			c.markDead(next.edge)
			continue
		}
		input := c.visit(next.edge.from)
		input.dependents = append(input.dependents, next.edge)
		if input.stuck {
			c.markDead(next.edge)
		}
	}
	if c.marks[c.root].stuck {
		c.giveUp(errDeadlock)
	}
}

func (c *deadlockCheck) markDead(e *edge) {
	if c.dead[e] {
		return
	}
	c.dead[e] = true
	m := c.marks[e.to]
	m.spare--
	if m.spare != 0 {
		return
	}
	m.stuck = true
	for _, dependent := range m.dependents {
		c.todo = append(c.todo, finding{dependent, true})
	}
}

// visit returns the mark of n. The first time, it notes the inputs as still to be followed.
func (c *deadlockCheck) visit(n *node) *mark {
	if m := c.marks[n]; m != nil {
		return m
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	m := &mark{stuck: !n.ended && n.queue == c.queue, spare: 1}
	c.marks[n] = m
	d := n.derived
	if n.ended || d == nil {
		return m
	}
	if d.watchers == nil {
		d.watchers = map[*deadlockCheck]struct{}{}
	}
	d.watchers[c] = struct{}{}
	if d.anyInput {
		m.spare = len(d.inputs)
	}
	for _, e := range d.inputs {
		c.todo = append(c.todo, finding{e, d.anyInput && e.taken})
	}
	return m
}
