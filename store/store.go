// Package store has what entities and shared data are kept in. Give a [Store] to vertigo.WithStore: one from
// [Memory] for a trial, from package disk for one machine, or from package postgres for many.
// [Copy] moves from one to another.
package store

import "github.com/vertigo/vertigo/internal/store/storage"

// Store keeps records durably and writes them atomically. It serves one runtime at a time, which closes it.
// Only this module implements it.
type Store interface {
	// Close closes a store that no runtime has taken. Closing again, or after the runtime has, does nothing.
	Close() error
	// Backend is for the runtime. Programs must not call it: its result is not part of the API.
	Backend() storage.Backend
}

// Memory returns an empty store that lasts as long as the process, for tests and trials. Once its runtime has
// closed, another may be given it, and finds what the first left.
func Memory() Store { return storage.AsStore(storage.NewMemory()) }
