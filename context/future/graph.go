package future

import "github.com/vertigo/vertigo/internal/container"

// derivation says how a future follows from others. The lock of that future guards it.
type derivation struct {
	anyInput bool // one input may end it, whatever becomes of the others
	// take is given the index of an input that has ended. It reports whether that ends the future, and if so
	// has set its value. It runs no code of the user's.
	take     func(index int) (ends bool, err error)
	inputs   []*edge // replaced, never changed in place
	watchers map[*deadlockCheck]struct{}
}

// edge makes one future an input of another.
type edge struct {
	from, to *node
	index    int
	link     container.Link[*edge] // guarded by from.mu
	taken    bool                  // guarded by to.mu
}

// connect has the end of the input passed along e, now if it has ended already.
func (e *edge) connect() {
	n := e.from
	n.mu.Lock()
	n.want()
	n.handled = true
	ended := n.ended
	if !ended {
		n.dependents.Push(&e.link, e)
	}
	n.mu.Unlock()
	if ended && e.deliver() {
		propagate(e.to)
	}
}

// disconnect undoes connect, so that an input which lives long keeps nothing of a dependent that has ended.
func (e *edge) disconnect() {
	n := e.from
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.dependents.Remove(&e.link) {
		n.releaseIfUnwanted()
	}
}

// deliver gives the outcome of the input to its dependent, and reports whether that has ended it.
func (e *edge) deliver() bool {
	n := e.to
	n.mu.Lock()
	if n.ended {
		n.mu.Unlock()
		return false
	}
	e.taken = true
	if ends, err := n.derived.take(e.index); ends {
		return n.settleAndUnlock(err)
	}
	if n.derived.anyInput {
		n.tellWatchersAndUnlock(finding{e, true})
	} else {
		n.mu.Unlock()
	}
	return false
}

// propagate ends the futures that follow from one that has ended, and only then calls the listeners of them all.
// It keeps a stack of its own, because the graph may be of any depth.
func propagate(ended *node) {
	var listened []*node
	for stack := []*node{ended}; len(stack) > 0; {
		n := stack[len(stack)-1]
		if e := n.nextDependent(); e != nil {
			if e.deliver() {
				stack = append(stack, e.to)
			}
			continue
		}
		stack = stack[:len(stack)-1]
		if n.dropInputs() {
			listened = append(listened, n)
		}
	}
	notifyAll(listened)
}

func (n *node) nextDependent() *edge {
	n.mu.Lock()
	defer n.mu.Unlock()
	for e := range n.dependents.All() {
		n.dependents.Remove(&e.link)
		return e
	}
	return nil
}

// dropInputs lets an ended future and its inputs forget each other. It reports whether the future has listeners.
func (n *node) dropInputs() (listened bool) {
	var inputs []*edge
	n.mu.Lock()
	if n.derived != nil {
		inputs, *n.derived = n.derived.inputs, derivation{}
	}
	listened = n.listeners.Len() > 0
	n.mu.Unlock()
	for _, e := range inputs {
		e.disconnect()
	}
	return listened
}
