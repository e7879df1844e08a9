package executor

import (
	"context"
	"iter"
	"runtime/pprof"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/container"
)

// Fiber is a coroutine that runs a lane. Tasks that never wait run on it back to back at no cost.
// A task that waits keeps it, and the lane goes on with another.
//
// A running fiber owns its fields. Those of a suspended one belong to whoever runs the slice of its mailbox.
type Fiber struct {
	Locals

	goroutine int64
	resume    func() (*Fiber, bool)
	yield     func(*Fiber) bool // to Drive: the fiber to run next, itself if suspended, nil to end
	stop      func()
	lane      *Lane
	labelled  *Lane // whose labels it has
	exited    bool

	task        Task // its port is nil between tasks
	owner       *Owner
	waitContext context.Context // ends the task's waits in place of owner, if set
	finished    *Latch          // told when the task ends, if set
	spent       int             // of its budget
	activity    *Activity       // set by TrackCalls

	wakeUp    Port
	sleeper   sleeper
	waitingOn *Signal
	suspended container.Link[*Fiber]

	registered container.GoroutineEntry[*Fiber]
}

func newFiber() *Fiber {
	f := &Fiber{}
	f.sleeper.fiber = f
	f.resume, f.stop = iter.Pull(f.run)
	f.resume() // as far as the first yield, to learn its goroutine
	return f
}

func (f *Fiber) run(yield func(*Fiber) bool) {
	f.goroutine, f.yield = goid.Get(), yield
	f.register()
	returned := false
	defer func() {
		f.unregister()
		if !returned { // see finishExit
			f.exited = true
			yield(f)
		}
	}()
	for next := (*Fiber)(nil); yield(next); {
		for next = f; next == f; {
			next = f.runTasks()
		}
	}
	returned = true
}

// finishExit lets a fiber end whose task has called runtime.Goexit. That also ends whichever goroutine resumes
// it, so it gets one of its own.
func (f *Fiber) finishExit() {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		f.stop()
	}()
	<-ended
}

// takeLabels gives the fiber the pprof labels of its lane.
func (f *Fiber) takeLabels() {
	if f.labelled != f.lane {
		f.labelled = f.lane
		pprof.SetGoroutineLabels(f.lane.config.Labels)
	}
}

func (f *Fiber) fail(panicked any) {
	t := f.task
	f.owner.host.Panicked(panicked, t.port.traits&Unsupervised == 0, func(err error) { t.port.handler.Failed(t.body, t.meta, err) })
}

// finish ends the task.
func (f *Fiber) finish() {
	latch, activity := f.finished, f.activity
	f.task, f.waitContext, f.finished, f.activity = Task{}, nil, nil, nil
	if activity != nil {
		activity.EndCall()
	}
	if latch != nil {
		latch.Done()
	}
}

// await suspends the task until s fires, ctx ends, or the task's own context does.
func (f *Fiber) await(ctx context.Context, s *Signal) error {
	if ctx == f.owner.ctx && f.waitContext == nil {
		ctx = context.Background() // Owner.Interrupt ends the wait
	}
	for !s.Fired() {
		if err := f.interruption(ctx); err != nil {
			return err
		}
		f.suspend(ctx, s, false)
	}
	return nil
}

func (f *Fiber) interruption(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if f.waitContext != nil {
		return f.waitContext.Err()
	}
	return f.owner.ctx.Err()
}

// suspend fires s itself if the task only yields.
func (f *Fiber) suspend(ctx context.Context, s *Signal, yields bool) {
	f.spent, f.wakeUp.traits = 0, Urgent|resuming
	if f.task.port.traits&Urgent == 0 {
		f.wakeUp.traits |= deferrable
	}
	f.wakeUp.box, f.wakeUp.owner = f.task.port.box, f.owner
	if !s.sleeper.CompareAndSwap(nil, &f.sleeper) {
		return
	}
	if ctx.Done() != nil {
		defer f.interruptOn(ctx, s)()
	}
	listed := f.waitContext == nil
	if listed {
		f.waitingOn = s
		f.owner.suspended.Push(&f.suspended, f)
	} else if f.waitContext != ctx && f.waitContext.Done() != nil {
		defer f.interruptOn(f.waitContext, s)()
	}

	if yields {
		s.Fire()
	}
	if f.IsTimerCall || f.IsPending {
		f.owner.host.Suspending(f)
	}
	if f.Watcher != nil {
		f.Watcher.BeforeWait()
	}
	weight := f.weight()
	f.owner.waiting.Add(weight)
	f.yield(f)
	f.takeLabels()
	f.owner.waiting.Add(-weight)

	if listed {
		f.owner.suspended.Remove(&f.suspended)
		f.waitingOn = nil
	}
	f.wakeUp.box, f.wakeUp.owner = nil, nil
}

// weight is what the task adds to Owner.waiting while it is suspended.
func (f *Fiber) weight() int64 {
	switch {
	case f.task.port.traits&Message != 0:
		return 1 + suspendedMessage
	case f.IsControl():
		return 0
	}
	return 1
}

func (f *Fiber) interruptOn(ctx context.Context, s *Signal) (stop func() bool) {
	return f.owner.host.AfterDone(ctx, func() { s.interrupt(&f.sleeper) })
}
