package core

import (
	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/reentry"
)

// Isolate is Guard for a user's hook whose caller must go on. Nothing can stop runtime.Goexit, so fn and done run on
// a goroutine of their own, which works for whatever the caller does. The caller blocks until they end, even if
// it is a task, so a hook that may wait needs GuardHook.
func Isolate(fn func(), done func(panicked error)) {
	mark, caller := markForStandIn(), reentry.Caller()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer reentry.StandIn(caller)()
		if mark != &outsider {
			helpers.Store(goid.Get(), new(container.GoroutineEntry[*Helper]), mark) // a mark that is lent has its own in use
			defer Leave()
		}
		Guard(fn, done)
	}()
	<-ended
}

// GuardHook is Isolate, except in an ordinary task. There the hook is part of the task, so that it can wait, and
// Goexit fails that task as it would in any other code.
func GuardHook(fn func(), done func(panicked error)) {
	f := executor.Current()
	if f != nil && !f.IsControl() {
		Guard(fn, done)
		return
	}
	Isolate(fn, done)
}

// GuardHook is the function of that name for a hook that may send or wait. The test kit knows a plain goroutine by its
// id, and could not schedule a stand-in, so there the hook is part of any caller but one of the runtime's own tasks.
func (rt *Runtime) GuardHook(fn func(), done func(panicked error)) {
	if rt.TestScheduler != nil && executor.Current() == nil {
		Guard(fn, done)
		return
	}
	GuardHook(fn, done)
}

// markForStandIn returns the mark of a goroutine that runs while the caller is blocked. A plain goroutine lends its own.
func markForStandIn() *Helper {
	f := executor.Current()
	if f == nil {
		return currentHelper()
	}
	owner := ContextOf(f.Owner())
	if owner == nil {
		return &outsider
	}
	mark := &Helper{rt: owner.rt, onWorker: OnWorker(), work: f.Work}
	mark.owner.Store(owner)
	return mark
}
