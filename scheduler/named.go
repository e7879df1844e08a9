package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// ErrPoolClosed is the error of work given to a closed pool, or through a closed handle.
var ErrPoolClosed = errors.New("scheduler: the pool is closed")

// ErrQueueFull is the error of work that would have to wait for a pool whose queue is at its [QueueLimit].
var ErrQueueFull = errors.New("scheduler: the pool's queue is full")

var (
	errNoPool = errors.New("scheduler: the pool is nil: get one from OpenPool or Workers")
	errNoWork = errors.New("scheduler: the function is nil")
)

// Pool is a handle on a worker pool. Its methods may be called from any goroutine.
type Pool struct {
	pool   *pool
	owner  *core.Context // nil for a handle that holds nothing
	link   container.Link[core.Resource]
	closed atomic.Bool
}

// PoolOption is a setting for OpenPool.
type PoolOption func(*poolSettings)

type poolSettings struct {
	limit     time.Duration
	maxQueued int64
	err       error
}

// TaskLimit sets how long one task may run on the pool before the watchdog reports it.
// The default is the runtime's limit for workers.
func TaskLimit(d time.Duration) PoolOption {
	return func(s *poolSettings) {
		s.limit = d
		if d <= 0 {
			s.err = fmt.Errorf("scheduler: the task limit must be positive, not %v", d)
		}
	}
}

// QueueLimit sets how many jobs may wait for the pool, as [PoolStats] counts them in Queued. A blocking call that
// would be one more fails with [ErrQueueFull]. The slices of worker verticles count, but are never refused.
// By default there is no limit.
func QueueLimit(n int) PoolOption {
	return func(s *poolSettings) {
		s.maxQueued = int64(n)
		if n <= 0 {
			s.err = fmt.Errorf("scheduler: the queue limit must be positive, not %d", n)
		}
	}
}

// OpenPool returns a handle on the pool with that name, creating the pool if nobody holds it.
// The pool closes with its last handle, and a handle closes with the instance that ctx derives from.
// Asking for a pool that is open with another size or limit is an error.
func OpenPool(ctx context.Context, name string, size int, opts ...PoolOption) (*Pool, error) {
	s, owner, err := schedulerOf(ctx)
	if err != nil {
		return nil, err
	}
	var settings poolSettings
	for _, opt := range opts {
		if opt == nil {
			return nil, errors.New("scheduler: an option is nil")
		}
		opt(&settings)
	}
	if err := cmp.Or(settings.err, owner.Admits(ctx)); err != nil {
		return nil, err
	}
	held, err := s.hold(name, size, settings)
	if err != nil {
		return nil, err
	}
	handle := &Pool{pool: held.(*pool), owner: owner}
	if !owner.Attach(&handle.link, (*ownedPool)(handle), core.Cancel) {
		held.Release()
		return nil, core.ErrClosed
	}
	return handle, nil
}

// Workers returns the pool that runs the blocking calls of the context that ctx derives from:
// its deployment's, or else the runtime's. Closing this handle does nothing.
func Workers(ctx context.Context) (*Pool, error) {
	s, owner, err := schedulerOf(ctx)
	if err != nil {
		return nil, err
	}
	if core.WantsInternalPool(ctx) {
		return &s.internal.handle, nil
	}
	return &owner.Group().Workers.(*pool).handle, nil
}

// Submit runs fn on the pool, on a plain goroutine, where it may block. It never waits for a slot.
// A panic goes to the runtime's handler. For a result, use future.BlockingUnordered.
func (p *Pool) Submit(fn func()) error {
	if err := p.admit(fn); err != nil {
		return err
	}
	return p.pool.add(p.pool.newJob(fn, nil))
}

func (p *Pool) admit(fn func()) error {
	switch {
	case p == nil || p.pool == nil:
		return errNoPool
	case fn == nil:
		return errNoWork
	}
	return p.pool.admit(p.closed.Load())
}

// Stats returns the pool's statistics.
func (p *Pool) Stats() PoolStats { return p.pool.stats() }

// Close gives up the handle. Work already accepted still runs. Closing again does nothing.
func (p *Pool) Close() error {
	if p.owner != nil && !p.closed.Swap(true) {
		p.owner.Detach(&p.link)
		p.pool.Release()
	}
	return nil
}

type ownedPool Pool

// OnPhase closes the handle after the close hooks, which may still use it.
func (p *ownedPool) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Abandon {
		_ = (*Pool)(p).Close() // it never fails
	}
}

func (s *scheduler) Hold(name string, size int, limit time.Duration) (core.Workers, error) {
	return s.hold(name, size, poolSettings{limit: limit})
}

func (s *scheduler) hold(name string, size int, settings poolSettings) (core.Workers, error) {
	switch {
	case name == "":
		return nil, errors.New("scheduler: the pool's name is empty")
	case name == workersName || name == internalName:
		return nil, fmt.Errorf("scheduler: the name %q is taken by one of the runtime's own pools", name)
	case size < 1:
		return nil, fmt.Errorf("scheduler: the size of pool %q must be at least 1, not %d", name, size)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.named[name]
	switch {
	case s.closed:
		return nil, core.ErrClosed
	case p == nil:
		p = newPool(s, name, size, cmp.Or(settings.limit, s.rt.WorkerTaskLimit))
		p.maxQueued = settings.maxQueued
		s.named[name] = p
		s.AddTaskLimit(p.limit)
	case p.size != size:
		return nil, fmt.Errorf("scheduler: pool %q is open with size %d, not %d", name, p.size, size)
	case settings.limit != 0 && settings.limit != p.limit:
		return nil, fmt.Errorf("scheduler: pool %q is open with task limit %v, not %v", name, p.limit, settings.limit)
	case settings.maxQueued != 0 && p.maxQueued == 0:
		return nil, fmt.Errorf("scheduler: pool %q is open with no queue limit: give the limit where it is first opened", name)
	case settings.maxQueued != 0 && settings.maxQueued != p.maxQueued:
		return nil, fmt.Errorf("scheduler: pool %q is open with queue limit %d, not %d", name, p.maxQueued, settings.maxQueued)
	}
	p.holders++
	return p, nil
}

func (p *pool) Release() {
	s := p.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.named[p.name] != p {
		return
	}
	p.holders--
	if p.holders == 0 {
		delete(s.named, p.name)
		p.closed.Store(true)
		s.rt.Go(p.role, p.fibers.Close) // not here: the caller may be locked to its thread, which coroutines forbid
	}
}
