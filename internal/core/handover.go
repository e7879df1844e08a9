package core

import (
	"sync"

	"github.com/vertigo/vertigo/internal/container"
)

// Retained is something that outlives a crash, such as a consumer's backlog or a server's socket.
type Retained interface {
	// Discard ends it, because no new life has claimed it. It must not block.
	Discard(next *Context)
}

// Handover keeps what a crashed life of an instance leaves to the next. The zero value is empty.
type Handover struct {
	mu      sync.Mutex
	entries container.List[*handoverEntry]
	byKey   map[any][]*handoverEntry // keys are of types private to the package that leaves them
}

type handoverEntry struct {
	retained Retained
	link     container.Link[*handoverEntry]
}

// Put keeps value for the next life.
func (h *Handover) Put(key any, value Retained) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byKey == nil {
		h.byKey = make(map[any][]*handoverEntry)
	}
	e := &handoverEntry{retained: value}
	h.entries.Push(&e.link, e)
	h.byKey[key] = append(h.byKey[key], e)
}

// Claim takes the oldest value put under key, or returns nil.
func (h *Handover) Claim(key any) Retained {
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
func (h *Handover) Discard(next *Context) {
	h.mu.Lock()
	unclaimed := h.entries
	h.entries, h.byKey = container.List[*handoverEntry]{}, nil
	h.mu.Unlock()
	for e := range unclaimed.All() {
		e.retained.Discard(next)
	}
}
