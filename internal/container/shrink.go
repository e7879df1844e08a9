package container

import "maps"

// Shrinker deletes from a map and gives its memory back after a burst, which Go's maps never do.
// The zero value is ready, and the caller does the locking.
type Shrinker[K comparable, V any] struct {
	most int
}

// Delete removes key from *m, which it may replace.
func (s *Shrinker[K, V]) Delete(m *map[K]V, key K) {
	s.most = max(s.most, len(*m))
	delete(*m, key)
	if s.most > 1024 && len(*m) < s.most/8 {
		*m, s.most = maps.Collect(maps.All(*m)), 0
	}
}
