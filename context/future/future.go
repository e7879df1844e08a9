// Package future has results that come later, and the ways to wait for them without blocking a loop.
//
// Await suspends only the calling task, so most code reads straight down and needs no combinator.
// Blocking code goes through Blocking, BlockingUnordered or Go, and a channel is read with Recv.
package future

import (
	std "context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/timer"
)

// unobservedAfter is how long a failure may go unobserved before it is logged.
const unobservedAfter = 5 * time.Second

var errNilFailure = errors.New("future: the promise was failed with a nil error")

// Future is a value or an error that comes later. Its methods may be called from any goroutine.
//
// Every future ends: one whose promise is still open when its context closes fails with ErrClosed.
// A failure that nobody has asked for after five seconds, or by the time the context closes, is logged.
type Future[T any] struct {
	owner   *core.Context // nil for a future of no context
	link    container.Link[core.Resource]
	derived bool // it ends when other futures do, so its owner need not end it

	mu         sync.Mutex
	ended      bool
	value      T     // fixed once ended
	err        error // fixed once ended
	observed   bool
	unobserved *timer.Entry
	waiters    executor.WaitList[struct{}]
	callbacks  []func(T, error)
	listeners  []func(T, error) // those not yet called, oldest first
	notifying  bool             // a task that calls them is queued
}

// Promise is the writing end of a future. Its methods may be called from any goroutine.
type Promise[T any] struct {
	future Future[T]
}

// NewPromise returns a promise whose future calls its listeners on ctx.
// With a nil ctx they are called by whoever ends the future.
func NewPromise[T any](ctx *context.Context) *Promise[T] {
	return &Promise[T]{Future[T]{owner: (*core.Context)(ctx)}}
}

// Complete ends the future with a value. It reports false, and changes nothing, if it has ended.
func (p *Promise[T]) Complete(value T) bool { return p.future.end(value, nil) }

// Fail ends the future with an error. It reports false, and changes nothing, if it has ended.
func (p *Promise[T]) Fail(err error) bool {
	if err == nil {
		err = errNilFailure
	}
	return p.future.fail(err)
}

// Future returns the reading end.
func (p *Promise[T]) Future() *Future[T] { return &p.future }

func failed[T any](owner *core.Context, err error) *Future[T] {
	f := &Future[T]{owner: owner}
	f.fail(err)
	return f
}

// Await returns the outcome, waiting for it if need be. In a task it suspends only that task; anywhere
// else it blocks the goroutine. If ctx ends first it returns that error and leaves the future as it is.
func (f *Future[T]) Await(ctx std.Context) (T, error) {
	var none T
	if ctx == nil {
		return none, core.ErrNilContext
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.observe(); !f.ended {
		if err := f.waiters.Wait(ctx, &f.mu, struct{}{}); !f.ended {
			f.gaveUp()
			return none, err
		}
	}
	return f.value, f.err
}

// OnComplete calls listener once with the outcome, as a task of the future's context: on the spot if the
// code that ends the future, or finds it ended, is already one. Listeners are called in the order added.
// One may wait but, on an event loop, must not block.
func (f *Future[T]) OnComplete(listener func(T, error)) {
	if listener == nil {
		panic("future: the listener is nil")
	}
	listener = inCallersTrace(listener)
	f.mu.Lock()
	f.observe()
	f.listeners = append(f.listeners, listener)
	ended := f.ended
	f.mu.Unlock()
	if ended {
		f.notify()
	}
}

// whenEnded has the package's own callback called by whoever ends the future, ahead of the listeners.
func (f *Future[T]) whenEnded(callback func(T, error)) {
	f.mu.Lock()
	f.observe()
	ended := f.ended
	if !ended {
		f.callbacks = append(f.callbacks, callback)
	}
	f.mu.Unlock()
	if ended {
		callback(f.value, f.err)
	}
}

// observe notes that somebody wants the outcome. Only then does the owner need to know of the future,
// so one that is dropped unfinished is collected. The caller holds mu.
func (f *Future[T]) observe() {
	first := !f.observed
	if f.observed = true; f.unobserved != nil {
		f.owner.Timers().Clear(f.unobserved)
		f.unobserved = nil
	}
	if first && !f.ended && !f.derived && f.owner != nil && !f.owner.Attach(&f.link, (*events[T])(f), core.Abandon) {
		f.ended, f.err = true, core.ErrClosed // there is nobody else to tell
	}
}

// gaveUp undoes observe when the last waiter has left. The caller holds mu.
func (f *Future[T]) gaveUp() {
	if f.owner != nil && f.waiters.Empty() && len(f.listeners)+len(f.callbacks) == 0 {
		f.observed = false
		f.owner.Detach(&f.link)
	}
}

func (f *Future[T]) fail(err error) bool {
	var none T
	return f.end(none, err)
}

func (f *Future[T]) end(value T, err error) bool {
	f.mu.Lock()
	if f.ended {
		f.mu.Unlock()
		return false
	}
	f.ended, f.value, f.err = true, value, err
	f.waiters.WakeAll()
	unobserved, listened := false, len(f.listeners) > 0
	switch {
	case f.owner == nil:
	case f.observed:
		f.owner.Detach(&f.link)
	case worthLogging(err):
		f.unobserved = new(timer.Entry)
		unobserved = !f.owner.Timers().Set(f.unobserved, f.owner.Runtime().Now().Add(unobservedAfter), (*events[T])(f))
	}
	callbacks := f.callbacks
	f.callbacks = nil
	f.mu.Unlock()

	if listened {
		defer f.notify() // even if a listener of a derived future calls runtime.Goexit
	}
	for _, callback := range slices.Backward(callbacks) {
		defer callback(value, err)
	}
	if unobserved {
		(*events[T])(f).OnTimer(nil)
	}
	return true
}

// events keeps the runtime's callbacks out of Future's methods.
type events[T any] Future[T]

func (f *events[T]) OnPhase(phase core.Phase, _ *core.StopRequest) {
	if phase == core.Abandon {
		(*Future[T])(f).fail(core.ErrClosed)
	}
}

func (f *events[T]) OnTimer(error) {
	f.owner.Logger().Error("a future failed and nobody has asked for its result", "error", f.err)
}
