// Package future has results that come later, and the ways to wait for them while the instance goes on with other tasks.
//
// Await suspends only the calling task, so most code reads straight down and needs no combinator.
// Blocking code goes through Blocking, BlockingUnordered or Go, and a channel is read with Recv.
package future

import (
	std "context"
	"errors"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

var errNilFailure = errors.New("future: the promise was failed with a nil error")

// Future is a value or an error that comes later. Its methods may be called from any goroutine.
//
// Every future ends: one whose promise is still open when its context closes fails with ErrClosed.
// A failure that nobody has asked for after five seconds, or by the time the context closes, is logged.
type Future[T any] struct {
	node
	value T // written under mu, and fixed once ended
}

// Promise is the writing end of a future. Its methods may be called from any goroutine.
type Promise[T any] struct {
	future Future[T]
}

// NewPromise returns a promise whose future calls its listeners on ctx.
// With a nil ctx they are called by whoever ends the future.
func NewPromise[T any](ctx *context.Context) *Promise[T] {
	return &Promise[T]{Future[T]{node: node{owner: (*core.Context)(ctx)}}}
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
	f := &Future[T]{node: node{owner: owner}}
	f.fail(err)
	return f
}

// Await returns the outcome, waiting for it if need be. In a task it suspends only that task; anywhere
// else it blocks the goroutine. If ctx ends first it returns that error and leaves the future as it is.
// Even if the future has ended, Await lets other tasks run now and then.
//
// In an ordered blocking function it fails at once, and leaves the future as it is, if the future cannot end before
// a later call of the same order has run.
func (f *Future[T]) Await(ctx std.Context) (T, error) {
	if err := f.await(ctx); err != nil {
		var none T
		return none, err
	}
	return f.value, f.err
}

// OnComplete calls listener once with the outcome, as a task of the future's context: on the spot if the
// code that ends the future, or finds it ended, is already one, and is not itself 1,000 listeners deep.
// Listeners are called in the order added. One may wait.
func (f *Future[T]) OnComplete(listener func(T, error)) {
	if listener == nil {
		panic("future: the listener is nil")
	}
	f.listen(listener, executor.Current().SerialActivity())
}

// listen has the listener's task join activity, if that still goes on.
func (f *Future[T]) listen(listener func(T, error), activity *executor.Activity) {
	trace := executor.TaskTrace() // the trace of the task that adds the listener, not of the one that ends the future
	f.addListener(func() {
		defer executor.JoinTrace(trace)()
		listener(f.value, f.err)
	}, activity)
}

func (f *Future[T]) end(value T, err error) bool {
	f.mu.Lock()
	if f.ended {
		f.mu.Unlock()
		return false
	}
	f.value = value
	f.endAndUnlock(err)
	return true
}
