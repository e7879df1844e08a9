package actortest

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/petermattis/goid"
	"github.com/puzpuzpuz/xsync/v4"

	"github.com/vertigo/vertigo/internal/executor"
)

func init() {
	executor.Woken = func() {
		if th, ok := plainThreads.Load(goid.Get()); ok {
			th.scheduler.pause(th, false)
		}
	}
}

// plainThreads has the goroutines that some test scheduler started, other than those that drive a lane.
var plainThreads = xsync.NewMap[int64, *thread]()

// testScheduler runs a runtime one step at a time. Whatever could run registers a step and blocks; once every
// goroutine in the bubble is blocked, the kit takes one step. So the only order is the strategy's.
type testScheduler struct {
	steps atomic.Uint64 // taken so far; the real-time watchdog reads it
	wake  chan struct{} // tells an idle kit that there is a step

	mu       sync.Mutex
	strategy strategy
	ready    []*step // in the order of the round they came in, and within that of their threads
	round    uint64
	current  *thread // whose step is under way, or nil while the clock moves
	lanes    map[*executor.Lane]*thread
	threads  uint64
	over     bool // nothing takes steps any more, so nobody may wait for one
}

// thread is a lane, a goroutine or a callback: something whose steps have an order of their own.
type thread struct {
	scheduler *testScheduler
	id        uint64
	priority  float64
	killed    bool // it ends instead of going on
}

// step starts a goroutine, or lets a paused one go on.
type step struct {
	thread  *thread
	round   uint64
	start   func()
	resume  chan struct{}
	settles bool // it waits until there is no other
}

func (d *testScheduler) newThread() *thread {
	d.threads++
	return &thread{scheduler: d, id: d.threads, priority: d.strategy.priorityOf(d.threads)}
}

func (d *testScheduler) laneThread(lane *executor.Lane) *thread {
	th := d.lanes[lane]
	if th == nil {
		th = d.newThread()
		d.lanes[lane] = th
	}
	return th
}

// add registers a step. The caller holds mu. Goroutines that wake together arrive in any order, so that
// order is not kept.
func (d *testScheduler) add(s *step) {
	s.round = d.round
	at := len(d.ready)
	for at > 0 && d.ready[at-1].round == s.round && d.ready[at-1].thread.id > s.thread.id {
		at--
	}
	d.ready = slices.Insert(d.ready, at, s)
	if d.current == nil {
		select {
		case d.wake <- struct{}{}:
		default:
		}
	}
}

func (d *testScheduler) Go(lane *executor.Lane, run func()) {
	if lane == nil {
		d.spawn(run)
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.start(d.laneThread(lane), run)
}

func (d *testScheduler) spawn(run func()) *thread {
	d.mu.Lock()
	defer d.mu.Unlock()
	th := d.newThread()
	d.start(th, func() {
		plainThreads.Store(goid.Get(), th)
		defer plainThreads.Delete(goid.Get())
		run()
	})
	return th
}

func (d *testScheduler) start(th *thread, run func()) {
	if d.over {
		go run()
		return
	}
	d.add(&step{thread: th, start: run})
}

func (d *testScheduler) Callback(fn func()) func() {
	d.mu.Lock()
	defer d.mu.Unlock()
	th := d.newThread()
	return func() {
		d.pause(th, false)
		fn()
	}
}

// caller returns the thread of the calling goroutine, or nil for one of the user's own.
func (d *testScheduler) caller() *thread {
	if f := executor.Current(); f != nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.lanes[f.Lane()]
	}
	if th, ok := plainThreads.Load(goid.Get()); ok && th.scheduler == d {
		return th
	}
	return nil
}

func (d *testScheduler) Yield() {
	th := d.caller()
	if th == nil {
		return
	}
	d.mu.Lock()
	goesOn := th == d.current && !d.strategy.preempts(th, d.ready)
	d.mu.Unlock()
	if !goesOn {
		d.pause(th, false)
	}
}

// pause blocks until the thread is chosen.
func (d *testScheduler) pause(th *thread, settles bool) {
	s := &step{thread: th, resume: make(chan struct{}), settles: settles}
	d.mu.Lock()
	if d.over {
		close(s.resume)
	} else {
		d.add(s)
	}
	d.mu.Unlock()
	<-s.resume

	d.mu.Lock()
	doomed := th.killed
	th.killed = false // its deferred calls may wait
	d.mu.Unlock()
	if doomed {
		runtime.Goexit()
	}
}

func (d *testScheduler) kill(th *thread) {
	d.mu.Lock()
	defer d.mu.Unlock()
	th.killed = true
}

// takeStep takes the strategy's choice and returns its thread, or nil if there is no step to take.
func (d *testScheduler) takeStep() *thread {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.round++
	if d.current = nil; len(d.ready) == 0 {
		return nil
	}
	at := d.strategy.choose(d.ready, d.round)
	s := d.ready[at]
	if at == 0 { // the usual choice costs the same however many are ready
		d.ready[0], d.ready = nil, d.ready[1:]
	} else {
		d.ready = slices.Delete(d.ready, at, at+1)
	}
	d.current = s.thread
	d.steps.Add(1)
	s.take()
	return s.thread
}

func (s *step) take() {
	if s.start != nil {
		go s.start()
	} else {
		close(s.resume)
	}
}

// finish lets whatever is left, and whatever comes later, run freely.
func (d *testScheduler) finish() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.over = true
	for _, s := range d.ready {
		s.take()
	}
	d.ready = nil
}
