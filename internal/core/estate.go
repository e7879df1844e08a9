package core

import "sync"

// Heirloom is something that outlives a crash, such as a consumer's backlog or a server's socket.
type Heirloom interface {
	// Forfeit ends it, because no new life has claimed it. It must not block.
	Forfeit(heir *Context)
}

// Estate keeps heirlooms between one life of an instance and the next. The zero value is empty.
type Estate struct {
	mu      sync.Mutex
	entries List[*bequest]
	byKey   map[any][]*bequest // keys are of types private to the package that leaves them
}

type bequest struct {
	heirloom Heirloom
	link     Link[*bequest]
}

// Leave keeps h for the next life.
func (e *Estate) Leave(key any, h Heirloom) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byKey == nil {
		e.byKey = make(map[any][]*bequest)
	}
	b := &bequest{heirloom: h}
	e.entries.Push(&b.link, b)
	e.byKey[key] = append(e.byKey[key], b)
}

// Claim takes the oldest heirloom left under key, or returns nil.
func (e *Estate) Claim(key any) Heirloom {
	e.mu.Lock()
	defer e.mu.Unlock()
	left := e.byKey[key]
	if len(left) == 0 {
		return nil
	}
	e.byKey[key] = left[1:]
	e.entries.Remove(&left[0].link)
	return left[0].heirloom
}

// Forfeit ends every heirloom that is unclaimed.
func (e *Estate) Forfeit(heir *Context) {
	e.mu.Lock()
	unclaimed := e.entries
	e.entries, e.byKey = List[*bequest]{}, nil
	e.mu.Unlock()
	for b := range unclaimed.All() {
		b.heirloom.Forfeit(heir)
	}
}
