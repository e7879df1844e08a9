package scheduler

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

// Blocked reports a task or blocking call that has run for longer than its limit. It is never stopped.
// It is reported again each time that For has doubled.
type Blocked struct {
	// DeploymentID and Verticle say whose task it is. They are empty outside deployments.
	DeploymentID string
	Verticle     string
	// Where names the loop or pool, such as "loop-0" or "pool-workers".
	Where string
	// For is how long the task has run at least, and Limit how long it may.
	For, Limit time.Duration
	// Stack is the task's stack.
	Stack string
}

const (
	checksPerLimit = 4
	minCheckPeriod = time.Millisecond
	// maxLogged is how many tasks one check logs with their stacks. A database that stalls can block thousands.
	maxLogged = 16
)

// watchdog samples the loops and pools. Tasks read no clock: it notices that one has not changed.
type watchdog struct {
	scheduler *scheduler
	ticker    *time.Ticker
	stopped   chan struct{}
	posts     map[*core.Context]growth // only run touches it
	blocks    blockLog

	mu     sync.Mutex
	period time.Duration
}

// watch follows the running task of one loop or job.
type watch struct {
	seen       bool
	since      time.Time
	nextReport time.Duration // zero until the first
	block      *block        // nil until it is over its limit
}

// overdue is a task over its limit.
type overdue struct {
	Blocked
	owner     *core.Context
	goroutine int64
	watch     *watch
	reportNow bool
}

func startWatchdog(s *scheduler) *watchdog {
	w := &watchdog{scheduler: s, stopped: make(chan struct{})}
	w.period = checkPeriod(min(s.rt.LoopTaskLimit, s.rt.WorkerTaskLimit))
	w.ticker = time.NewTicker(w.period)
	s.rt.Go(watchdogRole, w.run)
	return w
}

var watchdogRole = executor.NewRole("watchdog")

func checkPeriod(limit time.Duration) time.Duration {
	return min(max(limit/checksPerLimit, minCheckPeriod), time.Second)
}

// addLimit makes the checks frequent enough for one more limit.
func (w *watchdog) addLimit(limit time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if period := checkPeriod(limit); period < w.period {
		w.period = period
		w.ticker.Reset(period)
	}
}

func (w *watchdog) stop() {
	w.ticker.Stop()
	close(w.stopped)
}

func (w *watchdog) run() {
	rt := w.scheduler.rt
	// However often tasks are checked, queues keep this pace, so that a burst is not taken for growth.
	queuePause := checkPeriod(min(rt.LoopTaskLimit, rt.WorkerTaskLimit)) * 9 / 10
	for queuesChecked := time.Now(); ; {
		select {
		case <-w.stopped:
			return
		case <-w.ticker.C:
			if time.Since(queuesChecked) >= queuePause {
				queuesChecked = time.Now()
				w.checkQueues()
			}
			w.mu.Lock()
			period := w.period
			w.mu.Unlock()
			now := time.Now()
			found := w.check(now)
			w.blocks.record(&rt.Overruns, found, now, period)
			w.report(found)
		}
	}
}

func (w *watchdog) check(now time.Time) []overdue {
	var found []overdue
	look := func(t *watch, where string, limit time.Duration, owner *core.Context, goroutine int64, same bool) {
		if !same || !t.seen {
			*t = watch{seen: true, since: now} // without limit, which may be that of the task before
			return
		}
		running := now.Sub(t.since)
		if running < limit {
			return
		}
		o := overdue{Blocked{Where: where, For: running, Limit: limit}, owner, goroutine, t, running >= t.nextReport}
		if o.reportNow {
			t.nextReport = 2 * running
		}
		if owner != nil {
			o.DeploymentID, o.Verticle = owner.Group().ID, owner.Group().Name
		}
		found = append(found, o)
	}
	for _, l := range w.scheduler.loopsInUse() {
		owner, goroutine, same := probe(&l.lane)
		look(&l.watch, l.name, taskLimit(owner, w.scheduler.rt.LoopTaskLimit), owner, goroutine, same)
	}
	for _, p := range w.scheduler.pools() {
		for _, j := range p.runningJobs() {
			owner, goroutine, same := j.probe()
			limit := p.limit
			if j.lane != nil {
				limit = taskLimit(owner, limit)
			}
			look(&j.watch, p.role.Name(), limit, owner, goroutine, same)
		}
	}
	return found
}

// taskLimit returns the limit of the deployment that owner, which may be nil, belongs to, or else the usual one.
func taskLimit(owner *core.Context, usual time.Duration) time.Duration {
	if owner == nil {
		return usual
	}
	return cmp.Or(owner.Group().Limits.Task, usual)
}

func (p *pool) runningJobs() []*job {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(p.running.All())
}

func probe(lane *executor.Lane) (_ *core.Context, goroutine int64, same bool) {
	owner, goroutine, same := lane.Probe()
	return core.ContextOf(owner), goroutine, same
}

func (j *job) probe() (owner *core.Context, goroutine int64, same bool) {
	if j.lane != nil {
		return probe(&j.lane.lane)
	}
	goroutine = j.goroutine.Load()
	return j.helper.Owner(), goroutine, goroutine != 0
}

func (w *watchdog) report(found []overdue) {
	rt := w.scheduler.rt
	due := 0
	for _, o := range found {
		if !o.reportNow {
			continue
		}
		due++
		o.Stack = o.watch.block.stack
		switch {
		case rt.OnBlocked != nil:
			w.callHandler(o.Blocked)
		case due <= maxLogged:
			rt.Logger.Warn("a task is blocking its goroutine", "where", o.Where, "verticle", o.Verticle,
				"deployment", o.DeploymentID, "for", o.For, "limit", o.Limit, "stack", o.Stack)
		}
	}
	if rt.OnBlocked == nil && due > maxLogged {
		rt.Logger.Warn("more tasks are blocking their goroutines", "count", due-maxLogged)
	}
}

// callHandler uses a goroutine of its own, so that not even Goexit in the handler ends the watchdog.
func (w *watchdog) callHandler(blocked Blocked) {
	rt := w.scheduler.rt
	returned := make(chan struct{})
	rt.Go(watchdogRole, func() {
		new(core.Helper).Enter(rt, false)
		defer core.Leave()
		core.Guard(func() { rt.OnBlocked(stats.Blocked(blocked)) }, func(panicked error) {
			defer close(returned)
			if panicked != nil {
				rt.Root().Report(panicked)
			}
		})
	})
	<-returned
}
