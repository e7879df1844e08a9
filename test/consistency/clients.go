package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/test/consistency/check"
	"github.com/vertigo/vertigo/test/consistency/control"
)

const (
	// callLimit is the timeout of a call that is meant to outlast a fault.
	callLimit = 15 * time.Second
	// neededCalls is how many writes of each workload each node must do after a fault, for the run to go on.
	neededCalls = 3
	// busPauses is how many pauses follow a call of a blocker or a bystander. Those need no store, so on a slow machine
	// they would take the processors from the workloads that do.
	busPauses = 3
)

// clients makes calls and keeps their history, by this process's clock alone. Any goroutine may use it.
type clients struct {
	site    *site
	began   time.Time
	ids     atomic.Int64
	writes  [slots][len(workloads)]atomic.Int64 // that were done
	made    [len(workloads)]atomic.Int64
	patient atomic.Bool // every call gets callLimit, since progress is overdue
	running sync.WaitGroup
	ctx     context.Context // calls are tried again until it ends
	history *history
}

// start gives each slot a client for each workload, which pauses for up to so long between its calls.
func (c *clients) start(seed uint64, pause time.Duration) (stop func()) {
	ctx, stop := context.WithCancel(c.ctx)
	for slot := range slots {
		for w := range workloads {
			c.running.Go(func() {
				me := &client{Rand: rand.New(rand.NewPCG(seed, uint64(1+slot*len(workloads)+w))), seen: map[string]int64{}}
				for ; ctx.Err() == nil; time.Sleep(time.Duration(me.Int64N(int64(pause)))) {
					if n := c.site.node(slot); n != nil {
						call := c.next(w, me)
						if call.Action == control.AwaitRun || call.Action == control.ListItems { // they wait for the run, or the index
							c.running.Go(func() { c.do(n, call) })
							continue
						}
						if call.Action == control.Block && me.made%callsPerCrowd == 0 {
							c.running.Go(func() { c.crowd(n) })
						}
						a := c.do(n, call)
						me.note(call, a)
						if a.Outcome == control.Done && !call.Action.IsRead() {
							c.writes[slot][w].Add(1)
						}
						if call.Action == control.Block || call.Action == control.Greet {
							time.Sleep(time.Duration(me.Int64N((busPauses - 1) * int64(pause))))
						}
					}
				}
			})
		}
	}
	return stop
}

func (c *clients) next(w int, me *client) control.Call {
	me.made = c.made[w].Add(1)
	call := workloads[w].next(me)
	// Some give up at once, which leaves calls of unknown outcome at every stage.
	call.Timeout = pick(me.Rand, time.Duration(1+me.IntN(10))*time.Millisecond, time.Second, time.Second, 3*time.Second, 3*time.Second, callLimit)
	if c.patient.Load() {
		call.Timeout = callLimit
	}
	return call
}

// burst makes several calls of each workload through a node, and does not wait for them.
func (c *clients) burst(n *node, random *rand.Rand) {
	for i := range 6 * len(workloads) {
		call := c.next(i%len(workloads), &client{Rand: random})
		c.running.Go(func() { c.do(n, call) })
	}
}

// do makes a call and records it. One with an entity.ID is tried, through one node after another, until it is done.
func (c *clients) do(n *node, call control.Call) control.Answer {
	call.ID = c.ids.Add(1)
	op := check.Op{Began: time.Since(c.began), Call: call, Answer: n.call(call)}
	for slot := int(call.ID); call.Once && op.Answer.Outcome != control.Done; slot++ {
		op.Answer.Outcome = control.Unknown
		if c.ctx.Err() != nil || time.Since(c.began)-op.Began > waitLimit {
			break
		}
		if other := c.site.node(slot % slots); other != nil {
			n, call.Timeout = other, 3*time.Second
			op.Answer = n.call(call)
		}
		time.Sleep(5 * time.Millisecond)
	}
	op.Ended, op.Via = time.Since(c.began), n.name
	c.history.record(op)
	return op.Answer
}

// insist makes a call anew until it is done. Each try gets callLimit, or its own Timeout if that is longer.
func (c *clients) insist(n *node, call control.Call) (a control.Answer, _ error) {
	call.Timeout = max(call.Timeout, callLimit)
	err := eventually(fmt.Sprintf("%s does %s of %q", n.name, call.Action, call.Key), func() error {
		if a = c.do(n, call); a.Outcome != control.Done {
			return errors.New(a.Error)
		}
		return nil
	})
	return a, err
}

// awaitProgress waits until each node has done some more writes of each workload. On a slow machine few calls
// may end within the usual timeouts, so after a while they all get the longest.
func (c *clients) awaitProgress() error {
	var before [slots][len(workloads)]int64
	for slot := range slots {
		for w := range workloads {
			before[slot][w] = c.writes[slot][w].Load()
		}
	}
	began := time.Now()
	defer c.patient.Store(false)
	return eventually("there is progress", func() error {
		c.patient.Store(time.Since(began) > callLimit)
		for slot := range slots {
			for w := range workloads {
				if n, done := c.site.node(slot), c.writes[slot][w].Load()-before[slot][w]; n != nil && done < neededCalls {
					return fmt.Errorf("%s has done %d writes of %s", n.name, done, workloads[w].name)
				}
			}
		}
		return nil
	})
}
