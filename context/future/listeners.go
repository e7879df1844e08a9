package future

import (
	"log/slog"
	"sync/atomic"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// maxDepth is how many listeners may be called on the spot, one inside another. Deeper ones are called by a task of
// their future's context or, if it has none, when the listener that set them off returns or calls Await.
const maxDepth = 1000

// nesting is the listeners that one goroutine is in. That goroutine owns it.
type nesting struct {
	depth     int
	postponed container.FIFO[*node] // futures of no context, reached at maxDepth
}

var (
	nestings  container.SyncMap[int64, *nesting] // by goroutine id
	postponed atomic.Int64                       // over all goroutines, to save Await the look-up
)

func (n *node) addListener(listener func(), activity *executor.Activity) {
	n.mu.Lock()
	n.want()
	n.listeners.Push(listener)
	if activity != nil {
		n.activity = activity
	}
	ended := n.ended
	n.mu.Unlock()
	if ended {
		n.notify()
	}
}

// notifyAll is notify for several futures.
func notifyAll(ended []*node) {
	for i := 1; i < len(ended); i++ {
		ended[i].notifyLater() // in case a listener of an earlier one waits
	}
	repeat(func() bool {
		if len(ended) == 0 {
			return false
		}
		n := ended[0]
		ended = ended[1:]
		n.notify()
		return true
	})
}

// notify has the listeners of an ended future called where they belong.
func (n *node) notify() {
	if n.owner == nil || n.owner.InOrdinaryTask() {
		n.notifyHere()
	} else {
		n.notifyLater()
	}
}

func (n *node) notifyLater() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.queueListeners()
}

// queueListeners makes sure that a task will call the listeners that are left, if there is a context. The caller holds mu.
func (n *node) queueListeners() {
	if n.notifying || n.owner == nil || n.listeners.Len() == 0 {
		return
	}
	n.notifying = true
	n.owner.EnqueueIn(n.activity, func() {
		n.mu.Lock()
		n.notifying = false
		n.mu.Unlock()
		n.notifyHere()
	})
}

func (n *node) notifyHere() {
	goroutine := goid.Get()
	s, nested := nestings.Load(goroutine)
	if !nested {
		s = new(nesting)
		nestings.Store(goroutine, s)
		defer nestings.Delete(goroutine)
	}
	switch {
	case s.depth < maxDepth:
		s.depth++
		defer func() { s.depth-- }()
		defer s.callPostponed()
		n.callListeners()
	case n.owner != nil:
		n.notifyLater()
	default:
		postponed.Add(1)
		s.postponed.Push(n)
	}
}

// callPostponed calls the listeners that the caller has put off, because it may be about to wait for them.
func callPostponed() {
	if postponed.Load() == 0 {
		return
	}
	if s, ok := nestings.Load(goid.Get()); ok {
		s.callPostponed()
	}
}

func (s *nesting) callPostponed() {
	repeat(func() bool {
		if s.postponed.Len() == 0 {
			return false
		}
		postponed.Add(-1)
		s.postponed.Pop().callListeners()
		return true
	})
}

// callListeners calls as many listeners as there are now. Whoever adds another sees to that one, so a listener that
// adds itself again and again does not keep the loop.
func (n *node) callListeners() {
	n.mu.Lock()
	left := n.listeners.Len()
	n.mu.Unlock()
	callNext := func() bool {
		left--
		return left >= 0 && n.callNextListener()
	}
	if n.owner == nil {
		repeat(callNext)
		return
	}
	for callNext() {
	}
}

func (n *node) callNextListener() bool {
	n.mu.Lock()
	if n.listeners.Len() == 0 {
		n.mu.Unlock()
		return false
	}
	listener := n.listeners.Pop()
	n.queueListeners() // in case this listener waits, or calls runtime.Goexit
	n.mu.Unlock()
	core.Guard(listener, func(panicked error) {
		if panicked != nil {
			report(n.owner, panicked)
		}
	})
	return true
}

// repeat calls step until it reports false, even if a step calls runtime.Goexit.
func repeat(step func() bool) {
	more := true
	defer func() {
		if more {
			repeat(step)
		}
	}()
	for more {
		more = step()
	}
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
