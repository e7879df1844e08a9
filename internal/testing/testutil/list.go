package testutil

import (
	"slices"
	"sync"
	"time"
)

// List is a slice for concurrent use, whose items can be awaited.
type List[T any] struct {
	mu    sync.Mutex
	items []T
	grown chan struct{} // made by whoever waits, and closed by the next Add
}

// Add appends an item.
func (l *List[T]) Add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

// All returns a copy of the items.
func (l *List[T]) All() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

// Len returns the number of items.
func (l *List[T]) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.items)
}

// Await returns the first item that matches, waiting for it if need be. It stops the test after Patience.
func (l *List[T]) Await(t TB, what string, matches func(T) bool) (item T) {
	t.Helper()
	timeout := time.After(Patience)
	for {
		items, grown := l.watch()
		if at := slices.IndexFunc(items, matches); at >= 0 {
			return items[at]
		}
		select {
		case <-grown:
		case <-timeout:
			t.Fatalf("%s never came, only: %v", what, items)
			return item
		}
	}
}

// watch returns the items so far, and a channel that is closed when there are more.
func (l *List[T]) watch() ([]T, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return l.items, l.grown
}
