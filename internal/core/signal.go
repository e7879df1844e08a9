package core

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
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
	fiber *fiber
	woken chan struct{}
}

var fired = new(sleeper)

func (s *sleeper) wake() {
	if f := s.fiber; f != nil {
		f.wakeUp.Send(f, nil)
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

// OnTimer fires the signal, so that it can be the target of an Alarm.
func (s *Signal) OnTimer(error) { s.Fire() }

func (s *Signal) interrupt(waiter *sleeper) {
	if s.sleeper.CompareAndSwap(waiter, nil) {
		waiter.wake()
	}
}

// Wait suspends the calling task, or blocks any other caller, until the signal fires or ctx ends.
// A task's wait also ends with its own context.
func (s *Signal) Wait(ctx context.Context) error { return s.WaitIn(ctx, nil) }

// WaitIn is Wait for a caller that is probably a task of likely.
func (s *Signal) WaitIn(ctx context.Context, likely *Context) error {
	if s.Fired() {
		return nil
	}
	if f := currentFiber(likely); f != nil {
		return f.await(ctx, s)
	}
	waiter := &sleeper{woken: make(chan struct{})}
	if !s.sleeper.CompareAndSwap(nil, waiter) {
		return nil
	}
	if Woken != nil {
		defer Woken()
	}
	done := ctx.Done()
	if done == nil {
		<-waiter.woken
		return nil
	}
	select {
	case <-waiter.woken:
	case <-done:
		if s.sleeper.CompareAndSwap(waiter, nil) {
			return ctx.Err()
		}
	}
	return nil
}

// WaitRegardless waits for a signal that is sure to fire soon, even if the task's context has ended.
func (s *Signal) WaitRegardless() {
	if f := currentFiber(nil); f != nil {
		defer func(bound context.Context) { f.waitContext = bound }(f.waitContext)
		f.waitContext = context.Background()
	}
	_ = s.Wait(context.Background()) // nothing is left that could end it early
}

// Latch counts unfinished work, and lets any number of callers wait for none to be left.
type Latch struct {
	mu      sync.Mutex
	count   int
	waiters container.List[*Signal]
}

// Add counts n more pieces of work.
func (l *Latch) Add(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.count += n
}

// Done counts one piece as finished.
func (l *Latch) Done() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.count--; l.count > 0 {
		return
	}
	for waiter := range l.waiters.All() {
		waiter.Fire()
	}
}

// Count returns the number of unfinished pieces.
func (l *Latch) Count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.count
}

// Wait waits, as Signal.Wait does, for the count to be zero.
func (l *Latch) Wait(ctx context.Context) error {
	l.mu.Lock()
	if l.count == 0 {
		l.mu.Unlock()
		return nil
	}
	var waiter struct {
		Signal
		link container.Link[*Signal]
	}
	l.waiters.Push(&waiter.link, &waiter.Signal)
	l.mu.Unlock()

	err := waiter.Wait(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters.Remove(&waiter.link)
	return err
}
