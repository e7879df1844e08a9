// Package reentry tells a callback's caller whether the same goroutine is in that callback already.
package reentry

import (
	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/container"
)

// Guard keeps, for each goroutine, the keys of the calls that it is in.
type Guard[K comparable] struct {
	inside *container.SyncMap[int64, *call[K]]
}

type call[K comparable] struct {
	key   K
	outer *call[K]
}

// NewGuard returns a guard that no goroutine is in.
func NewGuard[K comparable]() Guard[K] { return Guard[K]{new(container.SyncMap[int64, *call[K]])} }

// Enter notes a call until Leave. It returns how many calls the goroutine was in, and how many of those had that key.
func (g Guard[K]) Enter(key K) (depth, sameKey int) {
	outer, _ := g.inside.Load(goid.Get())
	g.inside.Store(goid.Get(), &call[K]{key, outer})
	for ; outer != nil; outer = outer.outer {
		depth++
		if outer.key == key {
			sameKey++
		}
	}
	return depth, sameKey
}

// Leave undoes the goroutine's latest Enter.
func (g Guard[K]) Leave() {
	if latest, _ := g.inside.Load(goid.Get()); latest.outer != nil {
		g.inside.Store(goid.Get(), latest.outer)
	} else {
		g.inside.Delete(goid.Get())
	}
}
