package container

import "sync/atomic"

// GoroutineMap holds a value for each of some goroutines, by their ids. Ids are handed out in order, so most entries
// have a slot to themselves: adding one allocates nothing, and finding that a goroutine has none takes two loads.
// The zero value is empty. Only a goroutine itself adds and removes its entry, and any may look.
type GoroutineMap[V any] struct {
	slots    [1 << 12]goroutineSlot[V]
	overflow SyncMap[int64, *GoroutineEntry[V]]
}

type goroutineSlot[V any] struct {
	entry      atomic.Pointer[GoroutineEntry[V]]
	overflowed atomic.Int32 // how many of the slot's entries are in the overflow
}

// GoroutineEntry is a value's place in a GoroutineMap. It lives inside the value, and is added only once.
type GoroutineEntry[V any] struct {
	goroutine int64
	value     V
}

func (m *GoroutineMap[V]) slot(goroutine int64) *goroutineSlot[V] {
	return &m.slots[goroutine&int64(len(m.slots)-1)]
}

// Load returns the zero value for a goroutine that has none.
func (m *GoroutineMap[V]) Load(goroutine int64) (value V) {
	slot := m.slot(goroutine)
	entry := slot.entry.Load()
	if entry != nil && entry.goroutine == goroutine {
		return entry.value
	}
	if slot.overflowed.Load() == 0 {
		return value
	}
	entry, found := m.overflow.Load(goroutine)
	if found {
		value = entry.value
	}
	return value
}

// Store sets a goroutine's value, using entry as its place.
func (m *GoroutineMap[V]) Store(goroutine int64, entry *GoroutineEntry[V], value V) {
	m.Delete(goroutine)
	entry.goroutine, entry.value = goroutine, value
	slot := m.slot(goroutine)
	if !slot.entry.CompareAndSwap(nil, entry) {
		slot.overflowed.Add(1)
		m.overflow.Store(goroutine, entry)
	}
}

// Delete does nothing for a goroutine that has no value.
func (m *GoroutineMap[V]) Delete(goroutine int64) {
	slot := m.slot(goroutine)
	entry := slot.entry.Load()
	if entry != nil && entry.goroutine == goroutine {
		slot.entry.Store(nil)
		return
	}
	if slot.overflowed.Load() == 0 {
		return
	}
	_, found := m.overflow.Load(goroutine)
	if found {
		m.overflow.Delete(goroutine)
		slot.overflowed.Add(-1)
	}
}
