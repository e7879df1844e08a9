package actortest

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/container"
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
var plainThreads container.SyncMap[int64, *thread]

// testScheduler runs a runtime one step at a time. Whatever could run registers a step and blocks; once every
// goroutine in the bubble is blocked, the kit takes one step. So the only order is the strategy's.
type testScheduler struct {
	steps   atomic.Uint64  // taken so far; the real-time watchdog reads it
	wake    chan struct{}  // tells an idle kit that there is a step
	running executor.Latch // the goroutines that the runtimes have started

	mu       sync.Mutex
	strategy strategy
	ready    []*step // in the order of the round they came in, and within that of their threads
	round    uint64
	current  *thread // whose step is under way, or nil while the clock moves
	lanes    map[*executor.Lane]*thread
	onLoop   map[*thread]*executor.Lane // the loops that are in a step, until they are reported as blocked
	threads  uint64
	cutIn    *step // a settling step that waits only until round cutInAt, or nil
	cutInAt  uint64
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

func (ts *testScheduler) newThread() *thread {
	ts.threads++
	return &thread{scheduler: ts, id: ts.threads, priority: ts.strategy.priorityOf(ts.threads)}
}

func (ts *testScheduler) laneThread(lane *executor.Lane) *thread {
	th := ts.lanes[lane]
	if th == nil {
		th = ts.newThread()
		ts.lanes[lane] = th
	}
	return th
}

// add registers a step. The caller holds mu. Goroutines that wake together arrive in any order, so that
// order is not kept.
func (ts *testScheduler) add(s *step) {
	s.round = ts.round
	at := len(ts.ready)
	for at > 0 && ts.ready[at-1].round == s.round && ts.ready[at-1].thread.id > s.thread.id {
		at--
	}
	ts.ready = slices.Insert(ts.ready, at, s)
	if ts.current == nil {
		ts.wakeKit()
	}
}

func (ts *testScheduler) wakeKit() {
	select {
	case ts.wake <- struct{}{}:
	default:
	}
}

func (ts *testScheduler) Go(lane *executor.Lane, fn func()) {
	ts.running.Add(1)
	run := func() {
		defer ts.running.Done()
		fn()
	}
	if lane == nil {
		ts.spawn(run)
		return
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	th := ts.laneThread(lane)
	if !lane.Config().OnPool {
		run = ts.watched(th, lane, run)
	}
	ts.start(th, run)
}

func (ts *testScheduler) spawn(run func()) *thread {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	th := ts.newThread()
	ts.start(th, func() {
		plainThreads.Store(goid.Get(), th)
		defer plainThreads.Delete(goid.Get())
		run()
	})
	return th
}

func (ts *testScheduler) start(th *thread, run func()) {
	if ts.over {
		go run()
		return
	}
	ts.add(&step{thread: th, start: run})
}

func (ts *testScheduler) Callback(fn func()) func() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	th := ts.newThread()
	return func() {
		ts.pause(th, false)
		fn()
	}
}

// caller returns the thread of the calling goroutine, or nil for one of the user's own.
func (ts *testScheduler) caller() *thread {
	if f := executor.Current(); f != nil {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		return ts.lanes[f.Lane()]
	}
	if th, ok := plainThreads.Load(goid.Get()); ok && th.scheduler == ts {
		return th
	}
	return nil
}

func (ts *testScheduler) Yield() {
	th := ts.caller()
	if th == nil {
		return
	}
	ts.mu.Lock()
	goesOn := th == ts.current && ts.cutIn == nil && !ts.strategy.preempts(th, ts.ready, ts.round)
	ts.mu.Unlock()
	if !goesOn {
		ts.pause(th, false)
	}
}

// pause blocks until the thread is chosen.
func (ts *testScheduler) pause(th *thread, settles bool) {
	ts.await(&step{thread: th, resume: make(chan struct{}), settles: settles})
}

// pauseFor blocks until others have taken so many steps, or have none left. Meanwhile every Yield ends a step.
func (ts *testScheduler) pauseFor(th *thread, steps int) {
	s := &step{thread: th, resume: make(chan struct{}), settles: true}
	ts.mu.Lock()
	ts.cutIn, ts.cutInAt = s, ts.round+uint64(steps)+1
	ts.mu.Unlock()
	ts.await(s)
}

func (ts *testScheduler) await(s *step) {
	th := s.thread
	ts.mu.Lock()
	if ts.over {
		close(s.resume)
	} else {
		ts.add(s)
	}
	ts.mu.Unlock()
	<-s.resume

	ts.mu.Lock()
	doomed := th.killed
	th.killed = false // its deferred calls may wait
	ts.mu.Unlock()
	if doomed {
		runtime.Goexit()
	}
}

func (ts *testScheduler) kill(th *thread) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	th.killed = true
}

// takeStep takes the strategy's choice and returns its thread, or nil if there is no step to take.
func (ts *testScheduler) takeStep() *thread {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.round++
	ts.current = nil
	if len(ts.ready) == 0 {
		return nil
	}
	var at int
	if ts.cutIn != nil && ts.round >= ts.cutInAt {
		at = slices.Index(ts.ready, ts.cutIn)
	} else {
		at = ts.strategy.choose(ts.ready, ts.round)
	}
	s := ts.ready[at]
	if s == ts.cutIn {
		ts.cutIn = nil
	}
	if at == 0 { // the usual choice costs the same however many are ready
		ts.ready[0], ts.ready = nil, ts.ready[1:]
	} else {
		ts.ready = slices.Delete(ts.ready, at, at+1)
	}
	ts.current = s.thread
	ts.steps.Add(1)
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
func (ts *testScheduler) finish() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.over = true
	for _, s := range ts.ready {
		s.take()
	}
	ts.ready = nil
}
