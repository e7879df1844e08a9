// Package handover keeps what a crashed life of an instance leaves to the next.
package handover

import (
	"sync"

	"github.com/vertigo/vertigo/internal/container"
)

// Retained is something that outlives a crash, such as a consumer's backlog or a server's socket.
type Retained[Life any] interface {
	// Discard ends it, because no new life has claimed it. It must not block.
	Discard(next Life)
}

// Store keeps what is retained between one life of an instance and the next. The zero value is empty.
type Store[Life any] struct {
	mu      sync.Mutex
	entries container.List[*entry[Life]]
	byKey   map[any][]*entry[Life] // keys are of types private to the package that leaves them
}

type entry[Life any] struct {
	retained Retained[Life]
	link     container.Link[*entry[Life]]
}

// Put keeps value for the next life.
func (h *Store[Life]) Put(key any, value Retained[Life]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byKey == nil {
		h.byKey = make(map[any][]*entry[Life])
	}
	e := &entry[Life]{retained: value}
	h.entries.Push(&e.link, e)
	h.byKey[key] = append(h.byKey[key], e)
}

// Claim takes the oldest value put under key, or returns nil.
func (h *Store[Life]) Claim(key any) Retained[Life] {
	h.mu.Lock()
	defer h.mu.Unlock()
	left := h.byKey[key]
	if len(left) == 0 {
		return nil
	}
	h.byKey[key] = left[1:]
	h.entries.Remove(&left[0].link)
	return left[0].retained
}

// Discard ends everything that is unclaimed.
func (h *Store[Life]) Discard(next Life) {
	h.mu.Lock()
	unclaimed := h.entries
	h.entries, h.byKey = container.List[*entry[Life]]{}, nil
	h.mu.Unlock()
	for e := range unclaimed.All() {
		e.retained.Discard(next)
	}
}
