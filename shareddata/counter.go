package shareddata

import (
	"context"
	"fmt"

	"github.com/vertigo/vertigo/internal/store/records"
)

// Counter is a named int64 that starts at zero. In a store, the writes that wait together share one commit.
type Counter struct{ handle handle }

// NewCounter returns the counter of that name. A bad name or option is the error of each call.
func NewCounter(name string, opts ...Option) Counter { return Counter{newHandle(name, opts)} }

// step is an Add, or a CompareAndSet from old to n.
type step struct {
	compares bool
	old, n   int64
}

// from returns the counter's next value, and false if the comparison fails or the sum overflows.
func (s step) from(current int64) (next int64, ok bool) {
	if s.compares {
		next, ok = s.n, current == s.old
	} else {
		next = current + s.n
		ok = next > current == (s.n > 0)
	}
	if !ok {
		return current, false
	}
	return next, true
}

// Add adds n, which may be negative, and returns the new value. A sum that would overflow is an error.
func (c Counter) Add(ctx context.Context, n int64) (int64, error) {
	sum, ok, err := c.take(ctx, step{n: n})
	if err == nil && !ok {
		return 0, c.handle.explain("counter", fmt.Errorf("adding %d to %d would overflow", n, sum))
	}
	return sum, err
}

// CompareAndSet sets the counter to next if it is old, and reports whether it was.
func (c Counter) CompareAndSet(ctx context.Context, old, next int64) (bool, error) {
	_, ok, err := c.take(ctx, step{compares: true, old: old, n: next})
	return ok, err
}

// Get returns the value.
func (c Counter) Get(ctx context.Context) (n int64, err error) {
	inMemory, inStore, err := c.handle.begin(ctx)
	switch {
	case err != nil:
	case inStore != nil:
		n, err = inStore.counters.get(ctx, records.CounterKey(c.handle.name))
	default:
		n, _ = inMemory.count(c.handle.id, step{})
	}
	return n, c.handle.explain("counter", err)
}

func (c Counter) take(ctx context.Context, s step) (next int64, ok bool, err error) {
	inMemory, inStore, err := c.handle.begin(ctx)
	switch {
	case err != nil:
	case inStore != nil:
		next, ok, err = inStore.count(ctx, c.handle.name, s)
	default:
		next, ok = inMemory.count(c.handle.id, s)
	}
	return next, ok, c.handle.explain("counter", err)
}
