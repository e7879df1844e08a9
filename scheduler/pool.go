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
	turnsName    = "workers/turns"

	// turnWorkers is far above the default of the workers, since each key that blocks takes a slot.
	turnWorkers = 1024

	workerSlice = 8
)

// PoolStats are one pool's statistics. A job is a blocking call, or one slice of a worker context.
type PoolStats struct {
	Name string
	// Size is how many jobs may run at once.
	Size int
	// Queued jobs wait for a slot or for their turn in a Queue, and Running ones have a slot.
	Queued, Running int
	// Done counts the jobs that have ended, and Rejected those refused because the pool was closed or its queue full.
	Done, Rejected uint64
}

// pool runs at most size jobs at once, first come first served. It keeps no goroutines: each job has a
// new one, so nothing that a job does to its goroutine or thread outlasts it. A job that was accepted
// always runs, even after the pool is closed.
type pool struct {
	scheduler *scheduler
	name      string
	role      executor.Role
	size      int
	limit     time.Duration
	maxQueued int64 // zero for no limit
	handle    Pool  // the handle that Workers returns
	fibers    executor.Fibers
	closed    atomic.Bool
	holders   int          // guarded by scheduler.mu
	full      atomic.Bool  // jobs are waiting for a slot; written under mu
	queued    atomic.Int64 // the jobs that wait for a slot or in a Queue
	rejected  atomic.Uint64
	growth    growth // the watchdog owns it

	mu      sync.Mutex
	waiting container.FIFO[*job]
	running container.List[*job]
	busy    int
	done    uint64
}

// job is a blocking function, or a slice of a lane.
type job struct {
	pool      *pool
	fn        func()
	queue     *Queue // the Queue that the job is in, if any
	queued    bool   // it is counted in pool.queued; whoever holds the job owns it
	helper    core.Helper
	lane      *onDemandLane
	accepted  timer.Instant // only with metrics
	goroutine atomic.Int64
	link      container.Link[*job]
	watch     watch // the watchdog owns it
}

func newPool(s *scheduler, name string, size int, limit time.Duration) *pool {
	p := &pool{scheduler: s, name: name, role: executor.NewRole("pool-" + name), size: size, limit: limit}
	if name == workersName {
		p.maxQueued = int64(s.rt.WorkerQueueLimit)
	}
	p.handle.pool = p
	p.fibers.Shared = true
	return p
}

func (p *pool) Name() string { return p.name }

func (p *pool) NewMailbox() *executor.Mailbox {
	stepped := p.scheduler.rt.TestScheduler != nil
	return executor.NewMailbox(newOnDemandLane(p, executor.LaneConfig{SliceSize: workerSlice, OnPool: true, Stepped: stepped, Labels: p.role.Labels()}))
}

func (p *pool) startLane(l *onDemandLane) { _ = p.add(p.newJob(nil, l)) } // a slice is never refused

func (p *pool) contended() bool { return p.full.Load() }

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
	p.rejected.Add(1)
	return fmt.Errorf("%w: %q", ErrPoolClosed, p.name)
}

// countQueued counts j as waiting, unless it is already, or is a new blocking function and the queue is full.
func (p *pool) countQueued(j *job) error {
	for !j.queued {
		n := p.queued.Load()
		if p.maxQueued > 0 && n >= p.maxQueued && j.lane == nil {
			p.rejected.Add(1)
			return fmt.Errorf("%w: %q has a limit of %d", ErrQueueFull, p.name, p.maxQueued)
		}
		j.queued = p.queued.CompareAndSwap(n, n+1)
	}
	return nil
}

// place gives j a slot, in which case the caller must start it, or has it wait for one, or refuses it.
func (p *pool) place(j *job) (hasSlot bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy < p.size {
		p.busy++
		p.markRunning(j)
		return true, nil
	}
	if err = p.countQueued(j); err == nil {
		p.waiting.Push(j)
		p.full.Store(true)
	}
	return false, err
}

// markRunning is called under mu.
func (p *pool) markRunning(j *job) {
	p.running.Push(&j.link, j)
	if j.queued {
		p.queued.Add(-1)
	}
}

// add runs j, now or when there is a slot. It never refuses a lane's slice, or a job that has waited in a Queue.
func (p *pool) add(j *job) error {
	hasSlot, err := p.place(j)
	if hasSlot {
		p.start(j)
	}
	return err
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
	if j.queue != nil {
		j.helper.SetQueue(j.queue)
	}
	core.Guard(j.fn, func(panicked error) {
		if j.queue != nil {
			j.helper.SetQueue(nil)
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
		p.markRunning(next)
		p.full.Store(p.waiting.Len() > 0)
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
	return PoolStats{Name: p.name, Size: p.size, Queued: int(p.queued.Load()), Running: p.busy, Done: p.done, Rejected: p.rejected.Load()}
}
