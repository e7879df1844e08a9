package future

import (
	std "context"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/scheduler"
)

// unobservedAfter is how long a failure may go unobserved before it is logged.
const unobservedAfter = 5 * time.Second

// node is all of a future but its value, so that futures of different types form one graph.
// Nobody holds the locks of two nodes at once.
type node struct {
	owner   *core.Context // nil for a future of no context
	link    container.Link[core.Resource]
	queue   *scheduler.Queue // the queue of the ordered call whose result the future is, if any
	isCall  bool
	derived *derivation // set if it ends when other futures do, so that its owner need not end it

	mu         sync.Mutex
	ended      bool
	wanted     bool               // it has a waiter, a listener or a dependent
	handled    bool               // a failure is not to be logged, even if it is no longer wanted
	abandoned  bool               // an Await has given up on it, so its caller knows that it may not run
	notifying  bool               // a task that calls the listeners is queued
	activity   *executor.Activity // of the last task to add a listener that it may be waiting for
	err        error              // fixed once ended
	unobserved *timer.Entry
	waiters    executor.WaitList[struct{}]
	dependents container.List[*edge]
	listeners  container.FIFO[func()] // those not yet called
}

// await returns nil once the future has ended, or else why it gave up.
func (n *node) await(ctx std.Context) error {
	if ctx == nil {
		return core.ErrNilContext
	}
	callPostponed()
	if n.queue != nil || n.derived != nil {
		if queue, ok := core.CurrentQueue().(*scheduler.Queue); ok {
			return n.awaitHolding(ctx, queue)
		}
	}
	waited, err := n.wait(ctx)
	if !waited {
		executor.ConsumeBudget()
	}
	return err
}

// wait reports whether the future ended during a wait.
func (n *node) wait(ctx std.Context) (waited bool, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.want()
	if n.ended {
		return false, nil
	}
	if !n.isCall {
		defer executor.MarkWait(executor.ForPromise).UnmarkWait()
	}
	err = n.waiters.Wait(ctx, &n.mu, struct{}{})
	if !n.ended {
		n.abandoned = true
		n.releaseIfUnwanted()
		return false, err
	}
	return true, nil
}

// want notes that somebody wants the outcome. Only then does the owner need to know of the future,
// so one that is dropped unfinished is collected. The caller holds mu.
func (n *node) want() {
	first := !n.wanted
	n.wanted = true
	if n.unobserved != nil {
		n.owner.Timers().Clear(n.unobserved)
		n.unobserved = nil
	}
	if first && !n.ended && n.derived == nil && n.owner != nil && !n.owner.Attach(&n.link, (*events)(n), core.Abandon) {
		n.ended, n.err = true, core.ErrClosed // there is nobody else to tell
	}
}

// releaseIfUnwanted undoes want when the last to want the outcome has left. The caller holds mu.
func (n *node) releaseIfUnwanted() {
	if !n.ended && n.owner != nil && n.waiters.Empty() && n.dependents.Empty() && n.listeners.Len() == 0 {
		n.wanted = false
		n.owner.Detach(&n.link)
	}
}

func (n *node) markHandled() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handled = true
}

func (n *node) hasEnded() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ended
}

func (n *node) fail(err error) bool {
	n.mu.Lock()
	if n.ended {
		n.mu.Unlock()
		return false
	}
	n.endAndUnlock(err)
	return true
}

// endAndUnlock ends the future, and then those that depend on it. The caller holds mu.
func (n *node) endAndUnlock(err error) {
	if n.settleAndUnlock(err) {
		propagate(n)
	}
}

// settleAndUnlock ends this future alone, and reports whether that leaves work for propagate. The caller holds mu.
func (n *node) settleAndUnlock(err error) (more bool) {
	n.ended, n.err = true, err
	n.waiters.WakeAll()
	logNow := false
	switch {
	case n.owner == nil:
	case n.wanted:
		n.owner.Detach(&n.link)
	case !n.handled && worthLogging(err, n.abandoned):
		n.unobserved = new(timer.Entry)
		logNow = !n.owner.Timers().Set(n.unobserved, n.owner.Runtime().Now().Add(unobservedAfter), (*events)(n))
	}
	more = n.derived != nil || !n.dependents.Empty() || n.listeners.Len() > 0
	n.mu.Unlock()
	if logNow {
		(*events)(n).OnTimer(nil)
	}
	return more
}

// events keeps the runtime's callbacks out of Future's methods.
type events node

func (n *events) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Abandon {
		(*node)(n).fail(core.ErrClosed)
	}
}

func (n *events) OnTimer(error) {
	n.owner.Logger().Error("a future failed and nobody has asked for its result", "error", n.err)
}
