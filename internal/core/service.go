package core

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Service is a package's private key to its state in each runtime.
type Service[T any] struct {
	index  int
	create func(*Runtime) *T
}

var servicesDeclared int // only package initialisation touches it

// NewService declares a service. Call it to initialise a package-level variable.
func NewService[T any](create func(*Runtime) *T) Service[T] {
	servicesDeclared++
	return Service[T]{servicesDeclared - 1, create}
}

// services is a runtime's state for each Service, by its index. The table grows, because a package may make a
// runtime before another has declared its service.
type services struct {
	creating sync.Map // from an index to its *sync.Once; one service may ask for another as it is created

	mu    sync.Mutex            // serialises writers
	table atomic.Pointer[[]any] // replaced and never changed, since every send reads it
}

// Of returns the service's state in rt, creating it on first use.
func (s Service[T]) Of(rt *Runtime) *T {
	if state := s.Peek(rt); state != nil {
		return state
	}
	once, _ := rt.services.creating.LoadOrStore(s.index, new(sync.Once))
	once.(*sync.Once).Do(func() { rt.services.set(s.index, s.create(rt)) })
	return s.Peek(rt)
}

// Peek returns the service's state in rt, or nil if it has not been used.
func (s Service[T]) Peek(rt *Runtime) (state *T) {
	if table := *rt.services.table.Load(); s.index < len(table) {
		state, _ = table[s.index].(*T)
	}
	return state
}

func (s *services) set(index int, state any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	table := slices.Clone(*s.table.Load())
	table = append(table, make([]any, max(0, index+1-len(table)))...)
	table[index] = state
	s.table.Store(&table)
}
