package executor

import (
	"context"
	"sync/atomic"
)

// Signal is a one-time event with one waiter at a time. Every wait in Vertigo ends up here.
//
// sleeper is nil, then perhaps the waiter, then fired. Whoever takes the waiter out, Fire or an
// interruption, wakes it, so it is woken exactly once for each time that it goes to sleep.
type Signal struct {
	sleeper atomic.Pointer[sleeper]
}

// sleeper is a suspended task or a blocked goroutine.
type sleeper struct {
	fiber *Fiber

	// A goroutine waits on woken if it has a context to watch too, and else on parker, which can be reused.
	woken  chan struct{}
	parker *parker
}

var fired = new(sleeper)

func (s *sleeper) wake() {
	if f := s.fiber; f != nil {
		f.wakeUp.Send(f, nil)
		return
	}
	if s.parker != nil {
		s.parker.unpark()
		return
	}
	close(s.woken)
}

// Fire wakes the waiter. It never blocks, and later calls do nothing.
func (s *Signal) Fire() {
	if waiter := s.sleeper.Swap(fired); waiter != nil && waiter != fired {
		waiter.wake()
	}
}

// Fired reports whether Fire has been called.
func (s *Signal) Fired() bool { return s.sleeper.Load() == fired }

// OnTimer fires the signal, so that it can be the target of a timer.Entry.
func (s *Signal) OnTimer(error) { s.Fire() }

func (s *Signal) interrupt(waiter *sleeper) {
	if s.sleeper.CompareAndSwap(waiter, nil) {
		waiter.wake()
	}
}

// Wait suspends the calling task, or blocks any other caller, until the signal fires or ctx ends.
// A task's wait also ends with its own context.
func (s *Signal) Wait(ctx context.Context) error {
	switch f := Current(); {
	case f == nil && s.Fired():
		return nil
	case f != nil && s.Fired():
		f.consumeBudget()
		return nil
	case f != nil:
		return f.await(ctx, s)
	}
	var err error
	if done := ctx.Done(); done == nil {
		s.block()
	} else if !s.blockUntil(done) {
		err = ctx.Err()
	}
	if Woken != nil {
		Woken()
	}
	return err
}

func (s *Signal) block() {
	waiter := spareSleepers.Get().(*sleeper)
	if s.sleeper.CompareAndSwap(nil, waiter) {
		waiter.parker.park()
	}
	spareSleepers.Put(waiter)
}

// blockUntil reports whether the signal fired.
func (s *Signal) blockUntil(done <-chan struct{}) bool {
	waiter := &sleeper{woken: make(chan struct{})}
	if !s.sleeper.CompareAndSwap(nil, waiter) {
		return true
	}
	select {
	case <-waiter.woken:
		return true
	case <-done:
		return !s.sleeper.CompareAndSwap(waiter, nil)
	}
}

// WaitRegardless waits for a signal that is sure to fire soon, even if the task's context has ended.
func (s *Signal) WaitRegardless() {
	if f := Current(); f != nil {
		defer func(outer context.Context) { f.waitContext = outer }(f.waitContext)
		f.waitContext = context.Background()
	}
	_ = s.Wait(context.Background()) // nothing is left that could end it early
}

// Woken is set by package actortest, and is nil in programs without it. A plain goroutine calls it when
// its wait is over, so that it goes on only when chosen.
var Woken func()
