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
	caller := Caller()
	outer, _ := g.inside.Load(caller)
	g.inside.Store(caller, &call[K]{key, outer})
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
	caller := Caller()
	latest, _ := g.inside.Load(caller)
	if latest.outer != nil {
		g.inside.Store(caller, latest.outer)
	} else {
		g.inside.Delete(caller)
	}
}

// standIns has, by goroutine id, the blocked caller whose calls that goroutine continues.
var standIns container.SyncMap[int64, int64]

// Caller identifies the calling goroutine, or the one that it stands in for.
func Caller() int64 {
	id := goid.Get()
	caller, standsIn := standIns.Load(id)
	if standsIn {
		return caller
	}
	return id
}

// StandIn makes every guard take the calling goroutine for caller, which must stay blocked until end is called.
func StandIn(caller int64) (end func()) {
	id := goid.Get()
	standIns.Store(id, caller)
	return func() { standIns.Delete(id) }
}
