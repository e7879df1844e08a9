package scheduler

import (
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/timer"
)

const (
	// maxLoops leaves room under Go's limit of 10,000 threads, since a task that blocks in a system call holds one.
	maxLoops = 8192
	// The patience is how long slow work waits for a trial.
	minPatience = 20 * time.Millisecond
	maxPatience = 2 * time.Second
	// shortChain is the most loops that noise in the demand lets a chain add when tasks only compute.
	shortChain = 2
)

// reinforcer adds loops when work waits and none is idle, so that a task that blocks holds up only its own instance.
//
// It adds them in a chain. Each link takes one mailbox from the shared queue, starts the goroutine of the next link, and
// becomes a loop. Go runs the next link as soon as the task blocks, so hundreds are added in a few milliseconds. A task
// that computes raises the demand for processors instead, and that ends the chain.
//
// With a processor free, the loops are surely blocked, and a chain begins at once. With none free they may only be
// computing, or blocked beside other goroutines that are. Then a chain is a trial, which begins once work has been
// slow for the patience. Each trial that meets only computing makes the patience longer. Loops cannot pile up by
// trials, since an added loop ends with its slice while the processors are crowded.
type reinforcer struct {
	loops  *loops
	demand func() demand
	yield  func() // returns once the goroutines that are ready have had a processor
	// chaining is set by the monitor and cleared by the last link. The fields below belong to the links while it is set,
	// and else to the monitor.
	chaining atomic.Bool

	patience  time.Duration
	slow      bool // work has waited and hardly moved at each check since slowSince
	slowSince timer.Instant

	onTrial   bool
	maxDemand int // the chain ends when this many goroutines want a processor
	length    int
	warned    bool // of the ceiling, since there were last half as many loops
}

// relax is told of a check at which no work waited for a loop.
func (r *reinforcer) relax() {
	if !r.chaining.Load() {
		r.slow, r.patience = false, minPatience
	}
}

// plan is told of a check at which work waited and no loop was idle. If it reports true, the caller must call begin.
func (r *reinforcer) plan(slow bool) bool {
	if r.chaining.Load() || r.loops.rt.Stalls.Load() > 0 {
		return false
	}
	now := r.loops.rt.Now()
	if !slow || !r.slow {
		r.slow, r.slowSince = slow, now
	}
	d := r.demand()
	r.onTrial = !d.leavesOneFree()
	if r.onTrial && time.Duration(now-r.slowSince) < r.patience {
		return false
	}
	r.slow, r.length = false, 0
	r.maxDemand = max(d.goroutines+1, 2*d.processors)
	return true
}

func (r *reinforcer) begin() {
	r.chaining.Store(true)
	r.loops.rt.Go(addedRole, r.link)
}

func (r *reinforcer) link() {
	box := r.takeWork()
	if box == nil {
		r.chaining.Store(false)
		return
	}
	r.length++
	l := r.loops.addLoop(box)
	r.loops.rt.Go(addedRole, r.link)
	l.runAdded()
}

// takeWork returns the first mailbox of one more loop, or nil to end the chain.
func (r *reinforcer) takeWork() *executor.Mailbox {
	s := r.loops
	if r.length > shortChain {
		r.patience = minPatience
	}
	if r.length > 0 && r.demand().goroutines >= r.maxDemand {
		if r.onTrial && r.length <= shortChain {
			r.patience = min(4*r.patience, maxPatience)
		}
		return nil
	}
	if s.closed.Load() || s.rt.Stalls.Load() > 0 || s.shared.empty() || r.atCeiling() {
		return nil
	}
	var taken executor.MailboxList
	s.shared.take(&taken, 1)
	return taken.Pop()
}

func (r *reinforcer) atCeiling() bool {
	s := r.loops
	count := len(s.all) + int(addedInProcess.Load())
	if count <= maxLoops/2 {
		r.warned = false
	}
	if count >= maxLoops && !r.warned {
		r.warned = true
		// On a goroutine of its own, so that a logger that blocks or exits does not keep the chain from ending.
		s.rt.Go(addedRole, func() {
			s.rt.Logger.Warn("so many tasks are blocked that no more event loops are added; other tasks wait until one returns", "loops", count)
		})
	}
	return count >= maxLoops
}
