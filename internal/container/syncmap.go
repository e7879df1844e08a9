package container

import "sync"

// SyncMap is a sync.Map with types. The zero value is empty, and any goroutine may use it.
//
// A map that all runtimes share must be one of these. One that waits on a sync.Cond as it resizes
// ends the process if tests use it from two synctest bubbles at once.
type SyncMap[K comparable, V any] struct{ m sync.Map }

// Load returns the zero value, and false, for a key that it lacks.
func (m *SyncMap[K, V]) Load(key K) (V, bool) {
	stored, found := m.m.Load(key)
	value, _ := stored.(V)
	return value, found
}

// Store sets a key's value.
func (m *SyncMap[K, V]) Store(key K, value V) { m.m.Store(key, value) }

// Delete does nothing for a key that it lacks.
func (m *SyncMap[K, V]) Delete(key K) { m.m.Delete(key) }

// LoadOrStore returns the key's value, and whether it had that already.
func (m *SyncMap[K, V]) LoadOrStore(key K, value V) (_ V, loaded bool) {
	stored, loaded := m.m.LoadOrStore(key, value)
	return stored.(V), loaded
}
