package future

import (
	"errors"
	"slices"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
)

var (
	errNilFuture   = errors.New("future: a future is nil")
	errNilFunction = errors.New("future: the function is nil")
)

// Then calls next with the value of f, as a listener, and ends as the future that next returns does.
// A failure of f passes through without calling next, which may wait but, on an event loop, must not block.
func Then[T, U any](f *Future[T], next func(T) *Future[U]) *Future[U] {
	switch {
	case f == nil:
		return failed[U](nil, errNilFuture)
	case next == nil:
		return failed[U](f.owner, errNilFunction)
	}
	result := &Future[U]{owner: f.owner, derived: true}
	f.OnComplete(func(value T, err error) {
		if err != nil {
			result.fail(err)
			return
		}
		var following *Future[U]
		core.Guard(func() { following = next(value) }, func(panicked error) {
			switch {
			case panicked != nil:
				result.fail(panicked)
				report(f.owner, panicked)
			case following == nil:
				result.fail(errNilFuture)
			default:
				following.whenEnded(func(value U, err error) { result.end(value, err) })
			}
		})
	})
	return result
}

// All gives the values of the futures by position once all have succeeded, or the first failure.
// It belongs to the context of the first, and succeeds at once if there are none.
func All[T any](futures ...*Future[T]) *Future[[]T] {
	result, left := combine[[]T](futures)
	values := make([]T, len(futures))
	if len(futures) == 0 {
		result.end(values, nil)
	}
	if left == nil {
		return result
	}
	for i, f := range futures {
		f.whenEnded(func(value T, err error) {
			if err != nil {
				result.fail(err)
				return
			}
			values[i] = value
			if left.Add(-1) == 0 {
				result.end(values, nil)
			}
		})
	}
	return result
}

// Any gives the first value, or the last failure once all have failed. It belongs to the context of the
// first future, and succeeds at once, with the zero value, if there are none.
func Any[T any](futures ...*Future[T]) *Future[T] {
	result, left := combine[T](futures)
	if len(futures) == 0 {
		var none T
		result.end(none, nil)
	}
	if left == nil {
		return result
	}
	for _, f := range futures {
		f.whenEnded(func(value T, err error) {
			if err == nil || left.Add(-1) == 0 {
				result.end(value, err)
			}
		})
	}
	return result
}

// combine returns the future for a combination, and a count of its inputs unless there is nothing to wait for.
func combine[R, T any](futures []*Future[T]) (*Future[R], *atomic.Int64) {
	switch {
	case len(futures) == 0:
		return &Future[R]{}, nil
	case slices.Contains(futures, nil):
		return failed[R](nil, errNilFuture), nil
	}
	left := new(atomic.Int64)
	left.Store(int64(len(futures)))
	return &Future[R]{owner: futures[0].owner, derived: true}, left
}
