// Package pending counts the work that tasks have left unfinished behind them, so that a stop can wait for it.
package pending

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/timer"
)

// Kind is a kind of pending work.
type Kind int

// The kinds.
const (
	// Call is a blocking call, a request made without waiting, or a task posted to run in parallel.
	Call Kind = iota
	// Reply is a request kept to be answered later.
	Reply
)

// Link is the place of a piece of work among those that a stop can name.
type Link = container.Link[fmt.Stringer]

// Owner is whose work it is.
type Owner interface {
	Now() timer.Instant
	// Draining reports whether a stop has begun, and Cancelled whether it has given up waiting.
	Draining() bool
	Cancelled() bool
}

// Work is one owner's. The zero value has none, and its methods may be called from any goroutine.
type Work struct {
	mu           sync.Mutex
	open         [2]int // by kind
	begun, ended uint64
	changedAt    timer.Instant // kept only while the owner drains
	named        container.List[fmt.Stringer]
	waiters      executor.WaitList[uint64] // by the value of ended that they wait for
}

// Begin counts a piece of work until End. Unless link is nil, Names lists it as what.
func (w *Work) Begin(owner Owner, kind Kind, link *Link, what fmt.Stringer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open[kind], w.begun = w.open[kind]+1, w.begun+1
	if link != nil {
		w.named.Push(link, what)
	}
	w.noteChange(owner)
}

// End takes what Begin was given.
func (w *Work) End(owner Owner, kind Kind, link *Link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open[kind], w.ended = w.open[kind]-1, w.ended+1
	if link != nil {
		w.named.Remove(link)
	}
	w.noteChange(owner)
}

// Recheck is called when the owner begins to drain, since the idle timeout runs from then.
func (w *Work) Recheck(owner Owner) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noteChange(owner)
}

func (w *Work) noteChange(owner Owner) {
	if owner.Draining() {
		w.changedAt = owner.Now()
		w.waiters.WakeIf(func(until uint64) bool { return w.ended >= until })
	}
}

// Count returns how many pieces of a kind are unfinished.
func (w *Work) Count(kind Kind) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.open[kind]
}

// Names returns how many unfinished pieces there are of each name.
func (w *Work) Names() map[string]int {
	w.mu.Lock()
	defer w.mu.Unlock()
	counts := map[string]int{}
	for work := range w.named.All() {
		counts[work.String()]++
	}
	return counts
}

// Await reports whether work was pending, and that much has since ended. It gives up once nothing has changed for
// idleTimeout, unless a kept request may depend on a call.
func (w *Work) Await(limit context.Context, owner Owner, idleTimeout time.Duration) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended == w.begun {
		return false
	}
	for until := w.begun; w.ended < until; {
		left := time.Duration(w.changedAt.Add(idleTimeout) - owner.Now())
		if w.open[Call] > 0 && w.open[Reply] > 0 {
			left = idleTimeout
		}
		if left <= 0 || limit.Err() != nil || owner.Cancelled() {
			return false
		}
		idle, cancel := context.WithTimeout(limit, left)
		_ = w.waiters.Wait(idle, &w.mu, until) // the loop looks at why it ended
		cancel()
	}
	return true
}
