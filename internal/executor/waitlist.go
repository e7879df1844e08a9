package executor

import (
	"context"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
)

// WaitList is a condition variable whose waits suspend a task. Each waiter has a key that says what it waits
// for. The zero value is empty. One mutex of the user's guards it, and is held in every call.
type WaitList[K any] struct {
	waiters container.List[*waiter[K]]
}

type waiter[K any] struct {
	key   K
	woken Signal
	link  container.Link[*waiter[K]]
}

// Wait unlocks mu, waits as Signal.Wait does until it is woken, and locks mu again. The waiter is listed before
// mu is unlocked, so no wake-up is lost.
func (l *WaitList[K]) Wait(ctx context.Context, mu sync.Locker, key K) error {
	w := &waiter[K]{key: key}
	l.waiters.Push(&w.link, w)
	mu.Unlock()
	defer func() { // deferred, because the test kit may end the goroutine in its wait
		mu.Lock()
		l.waiters.Remove(&w.link)
	}()
	return w.woken.Wait(ctx)
}

// Empty reports whether nobody waits to be woken.
func (l *WaitList[K]) Empty() bool { return l.waiters.Empty() }

// WakeAll wakes every waiter.
func (l *WaitList[K]) WakeAll() { l.WakeWhile(func(K) bool { return true }) }

// WakeIf wakes the waiters whose keys are ready.
func (l *WaitList[K]) WakeIf(ready func(K) bool) {
	for w := range l.waiters.All() {
		if ready(w.key) {
			l.wake(w)
		}
	}
}

// WakeWhile wakes the waiters, oldest first, up to the first whose key is not ready.
func (l *WaitList[K]) WakeWhile(ready func(K) bool) {
	for w := range l.waiters.All() {
		if !ready(w.key) {
			return
		}
		l.wake(w)
	}
}

func (l *WaitList[K]) wake(w *waiter[K]) {
	l.waiters.Remove(&w.link)
	w.woken.Fire()
}
