package scheduler

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/internal/timer"
)

const (
	workersName  = "workers"
	internalName = "internal"

	workerTurn = 8
)

// PoolStats are one pool's statistics. A job is a blocking call, or one turn of a worker context.
type PoolStats struct {
	Name string
	// Size is how many jobs may run at once.
	Size int
	// Queued jobs wait for a slot, and Running ones have one.
	Queued, Running int
	// Done counts the jobs that have ended, and Rejected those refused because the pool was closed.
	Done, Rejected uint64
}

// pool runs at most size jobs at once, first come first served. It keeps no goroutines: each job has a
// new one, so nothing that a job does to its goroutine or thread outlasts it. A job that was accepted
// always runs, even after the pool is closed.
type pool struct {
	scheduler *scheduler
	name      string
	role      core.Role
	size      int
	limit     time.Duration
	handle    Pool // the handle that Workers returns
	fibers    executor.Fibers
	closed    atomic.Bool
	holders   int         // guarded by scheduler.mu
	queued    atomic.Bool // jobs are waiting; written under mu

	mu             sync.Mutex
	waiting        container.FIFO[*job]
	running        container.List[*job]
	busy           int
	done, rejected uint64
}

// job is a blocking function, or a turn of a lane.
type job struct {
	pool      *pool
	fn        func()
	queue     *Queue // that it is in, if any
	helper    core.Helper
	lane      *onDemandLane
	accepted  timer.Instant // only with metrics
	goroutine atomic.Int64
	link      container.Link[*job]
	watch     watch // the watchdog owns it
}

func newPool(s *scheduler, name string, size int, limit time.Duration) *pool {
	p := &pool{scheduler: s, name: name, role: core.NewRole("pool-" + name), size: size, limit: limit}
	p.handle.pool = p
	p.fibers.Shared = true
	return p
}

func (p *pool) Name() string { return p.name }

func (p *pool) NewMailbox() *executor.Mailbox {
	stepped := p.scheduler.rt.TestScheduler != nil
	return executor.NewMailbox(newOnDemandLane(p, executor.LaneConfig{Turn: workerTurn, OnPool: true, Stepped: stepped, Labels: p.role.Labels()}))
}

func (p *pool) startLane(l *onDemandLane) { p.add(p.newJob(nil, l)) }

func (p *pool) contended() bool { return p.queued.Load() }

func (p *pool) newJob(fn func(), lane *onDemandLane) *job {
	j := &job{pool: p, fn: fn, lane: lane}
	if rt := p.scheduler.rt; telemetry.MetricsOf(rt) != nil {
		j.accepted = rt.Now()
	}
	return j
}

// admit decides whether new blocking work is accepted through a handle.
func (p *pool) admit(handleClosed bool) error {
	if !p.closed.Load() && !handleClosed {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rejected++
	return fmt.Errorf("%w: %q", ErrPoolClosed, p.name)
}

func (p *pool) add(j *job) {
	p.mu.Lock()
	if p.busy == p.size {
		p.waiting.Push(j)
		p.queued.Store(true)
		p.mu.Unlock()
		return
	}
	p.busy++
	p.running.Push(&j.link, j)
	p.mu.Unlock()
	p.start(j)
}

func (p *pool) start(j *job) {
	var lane *executor.Lane
	if j.lane != nil {
		lane = &j.lane.lane
	}
	p.scheduler.rt.GoDrive(lane, p.role, j.run)
}

// growStack has a new goroutine take the stack that a job needs now, while there is next to nothing to copy.
// Growing in the middle of a short job would take as long as the job.
//
//go:noinline
func growStack(at int) byte {
	var frame [2048]byte
	return frame[at]
}

func (j *job) run() {
	growStack(0)
	j.runGrown()
}

func (j *job) runGrown() {
	p, rt := j.pool, j.pool.scheduler.rt
	defer p.finish(j)
	if metrics := telemetry.MetricsOf(rt); metrics != nil {
		began := rt.Now()
		metrics.JobBegan(p.name, time.Duration(began-j.accepted))
		defer func() { metrics.JobEnded(p.name, time.Duration(rt.Now()-began)) }()
	}
	if j.lane != nil {
		j.lane.drive(&p.fibers)
		return
	}
	j.goroutine.Store(goid.Get())
	j.helper.Enter(rt, true)
	defer core.Leave()
	core.Guard(j.fn, func(panicked error) {
		if j.queue != nil {
			j.queue.advance()
		}
		// A context's blocking call reports for itself, and only its Goexit comes this far.
		if panicked != nil && j.helper.Owner() == nil {
			rt.Root().Report(panicked)
		}
	})
}

// finish passes j's slot to the job that has waited longest. A lane with work left goes to the back.
func (p *pool) finish(j *job) {
	var next *job
	p.mu.Lock()
	p.done++
	p.running.Remove(&j.link)
	if p.waiting.Len() > 0 {
		next = p.waiting.Pop()
		p.running.Push(&next.link, next)
		p.queued.Store(p.waiting.Len() > 0)
	} else {
		p.busy--
	}
	p.mu.Unlock()
	if next != nil {
		p.start(next)
	}
	if j.lane != nil {
		j.lane.sleepOrRestart()
	}
}

func (p *pool) stats() PoolStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return PoolStats{Name: p.name, Size: p.size, Queued: p.waiting.Len(), Running: p.busy, Done: p.done, Rejected: p.rejected}
}
