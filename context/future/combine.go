package future

import (
	"errors"
	"slices"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

var (
	errNilFuture   = errors.New("future: a future is nil")
	errNilFunction = errors.New("future: the function is nil")
	errOwnResult   = errors.New("future: the function given to Then returned the result of that Then")
)

// Then calls next with the value of f, as a listener, and ends as the future that next returns does.
// A failure of f passes through without calling next, which may wait.
func Then[T, U any](f *Future[T], next func(T) *Future[U]) *Future[U] {
	switch {
	case f == nil:
		return failed[U](nil, errNilFuture)
	case next == nil:
		return failed[U](f.owner, errNilFunction)
	}
	result := &Future[U]{node: node{owner: f.owner}}
	// This edge is never connected, since the listener does its work. It is there for a deadlockCheck.
	result.derived = &derivation{inputs: []*edge{{from: &f.node, to: &result.node}}}
	f.listen(func(value T, err error) {
		if err != nil {
			result.fail(err)
			return
		}
		var following *Future[U]
		core.Guard(func() { following = next(value) }, func(panicked error) {
			switch {
			case panicked != nil:
				result.fail(panicked)
				report(result.owner, panicked)
			case following == nil:
				result.fail(errNilFuture)
			case following == result:
				result.fail(errOwnResult)
			default:
				result.follow(following)
			}
		})
	}, executor.Current().Activity())
	return result
}

// follow makes a derived future end as input does.
func (f *Future[T]) follow(input *Future[T]) {
	e := &edge{from: &input.node, to: &f.node}
	f.mu.Lock()
	f.derived.inputs = []*edge{e}
	f.derived.take = func(int) (bool, error) {
		f.value = input.value
		return true, input.err
	}
	f.tellWatchersAndUnlock(finding{e, false})
	e.connect()
}

// All gives the values of the futures by position once all have succeeded, or the first failure.
// It belongs to the context of the first, and succeeds at once if there are none.
func All[T any](futures ...*Future[T]) *Future[[]T] {
	result, values, left := new(Future[[]T]), make([]T, len(futures)), len(futures)
	if left == 0 {
		result.end(values, nil)
		return result
	}
	combine(&result.node, futures, false, func(i int, input *Future[T]) (bool, error) {
		if input.err != nil {
			return true, input.err
		}
		values[i] = input.value
		left--
		if left == 0 {
			result.value = values
		}
		return left == 0, nil
	})
	return result
}

// Any gives the first value, or the last failure once all have failed. It belongs to the context of the
// first future, and succeeds at once, with the zero value, if there are none.
func Any[T any](futures ...*Future[T]) *Future[T] {
	result, left := new(Future[T]), len(futures)
	if left == 0 {
		result.end(result.value, nil)
		return result
	}
	combine(&result.node, futures, true, func(_ int, input *Future[T]) (bool, error) {
		left--
		if input.err != nil && left > 0 {
			return false, nil
		}
		result.value = input.value
		return true, input.err
	})
	return result
}

// combine derives result from one or more futures. take is as in derivation.
func combine[T any](result *node, futures []*Future[T], anyInput bool, take func(int, *Future[T]) (bool, error)) {
	if slices.Contains(futures, nil) {
		result.fail(errNilFuture)
		return
	}
	futures = slices.Clone(futures) // the caller may reuse its slice
	inputs := make([]*edge, len(futures))
	for i, f := range futures {
		inputs[i] = &edge{from: &f.node, to: result, index: i}
	}
	result.owner = futures[0].owner
	result.derived = &derivation{anyInput: anyInput, inputs: inputs, take: func(i int) (bool, error) { return take(i, futures[i]) }}
	for _, e := range inputs {
		e.connect()
	}
	if result.hasEnded() { // perhaps before the last were connected
		for _, e := range inputs {
			e.disconnect()
		}
	}
}
