package future

import (
	"log/slog"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// inCallersTrace keeps a listener in the trace of the task that adds it, and out of that which ends the future.
func inCallersTrace[T any](listener func(T, error)) func(T, error) {
	trace := executor.TaskTrace()
	return func(value T, err error) {
		defer executor.JoinTrace(trace)()
		listener(value, err)
	}
}

// notify has the listeners of an ended future called where they belong.
func (f *Future[T]) notify() {
	if f.owner == nil || f.owner.InOrdinaryTask() {
		f.callListeners()
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queueListeners()
}

// queueListeners makes sure that a task will call those that are left. The caller holds mu.
func (f *Future[T]) queueListeners() {
	if f.notifying || f.owner == nil || len(f.listeners) == 0 {
		return
	}
	f.notifying = true
	f.owner.Enqueue(func() {
		f.mu.Lock()
		f.notifying = false
		f.mu.Unlock()
		f.callListeners()
	})
}

func (f *Future[T]) callListeners() {
	for listener := f.nextListener(); listener != nil; listener = f.nextListener() {
		core.Guard(func() { listener(f.value, f.err) }, func(panicked error) {
			if panicked != nil {
				report(f.owner, panicked)
			}
		})
	}
}

func (f *Future[T]) nextListener() func(T, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.listeners) == 0 {
		f.listeners = nil
		return nil
	}
	listener := f.listeners[0]
	f.listeners = f.listeners[1:]
	f.queueListeners() // in case this one waits, or calls runtime.Goexit
	return listener
}

// report passes on the panic of a listener, which ran as a task of owner if there is one.
func report(owner *core.Context, panicked error) {
	switch current := core.Current(); {
	case owner != nil:
		owner.Fail(panicked, nil)
	case current != nil:
		current.FailLater(panicked)
	default:
		slog.Error("a future's listener failed", "error", panicked)
	}
}
