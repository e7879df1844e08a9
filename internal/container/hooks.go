package container

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Hooks is a list of callbacks that is read often, without a lock, and changed rarely.
type Hooks[F any] struct {
	mu   sync.Mutex // serialises writers
	list atomic.Pointer[[]*F]
}

// Add appends a callback and returns the function that removes it.
func (h *Hooks[F]) Add(callback F) (remove func()) {
	h.change(func(list []*F) []*F { return append(list, &callback) })
	return func() {
		h.change(func(list []*F) []*F {
			return slices.DeleteFunc(list, func(other *F) bool { return other == &callback })
		})
	}
}

// Empty reports whether there are no callbacks.
func (h *Hooks[F]) Empty() bool { return h.list.Load() == nil }

// List returns the callbacks in the order added. Later changes do not affect the result.
func (h *Hooks[F]) List() []*F {
	if list := h.list.Load(); list != nil {
		return *list
	}
	return nil
}

func (h *Hooks[F]) change(edit func([]*F) []*F) {
	h.mu.Lock()
	defer h.mu.Unlock()
	list := edit(slices.Clone(h.List()))
	if len(list) == 0 {
		h.list.Store(nil)
		return
	}
	h.list.Store(&list)
}
