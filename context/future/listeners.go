package future

import (
	"log/slog"

	"github.com/vertigo/vertigo/internal/core"
)

// notify has the listeners of an ended future called where they belong.
func (f *Future[T]) notify() {
	if f.owner == nil || f.owner.InTask() {
		f.callListeners()
		return
	}
	f.mu.Lock()
	queued := f.notifying
	f.notifying = true
	f.mu.Unlock()
	if !queued {
		f.owner.Enqueue(f.callListeners)
	}
}

func (f *Future[T]) callListeners() {
	finished := false
	defer func() {
		if !finished && f.owner != nil { // a listener called runtime.Goexit
			f.owner.Enqueue(f.callListeners)
		}
	}()
	for listener := f.nextListener(); listener != nil; listener = f.nextListener() {
		core.Guard(func() { listener(f.value, f.err) }, func(panicked error) {
			if panicked != nil {
				report(f.owner, panicked)
			}
		})
	}
	finished = true
}

func (f *Future[T]) nextListener() func(T, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.listeners) == 0 {
		f.listeners, f.notifying = nil, false
		return nil
	}
	listener := f.listeners[0]
	f.listeners = f.listeners[1:]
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
