package storage

// Store is a backend as a store.Store.
type Store struct{ backend Backend }

// AsStore wraps a backend.
func AsStore(backend Backend) *Store { return &Store{backend} }

// Backend returns what it wraps.
func (s *Store) Backend() Backend { return s.backend }

// Close closes that.
func (s *Store) Close() error { return s.backend.Close() }
