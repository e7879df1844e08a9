// Package files reads and writes files while the instance goes on with other tasks.
//
// In a task each call suspends only that task; anywhere else it blocks the goroutine. The work is done on
// the runtime's own pool, so busy workers do not hold it up, and in the order that one context asked for it.
//
// A pipe, a terminal or another character device may be silent for ever. So it takes no slot of the pool and has
// an order of its own, and a wait for it ends with the instance, or with the background work that is waiting.
package files

import (
	std "context"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// ReadFile is os.ReadFile.
func ReadFile(ctx std.Context, path string) ([]byte, error) {
	return whole(ctx, streamKey{path: path},
		func() ([]byte, error) { return os.ReadFile(path) },
		func(limit std.Context, mode fs.FileMode) ([]byte, error) { return readWholeStream(limit, path, mode) })
}

// WriteFile is os.WriteFile. If ctx ends first, the file may still be written, and a failure is logged.
func WriteFile(ctx std.Context, path string, data []byte, perm fs.FileMode) error {
	data = slices.Clone(data) // the caller may be back before it is written
	_, err := whole(ctx, streamKey{path: path, writes: true},
		func() (struct{}, error) { return struct{}{}, os.WriteFile(path, data, perm) },
		func(limit std.Context, mode fs.FileMode) (struct{}, error) {
			return struct{}{}, writeWholeStream(limit, path, mode, data, perm)
		})
	return err
}

// whole looks at the file when its turn comes in the context's order. It then calls onFile, or queues onStream.
func whole[T any](ctx std.Context, key streamKey, onFile func() (T, error), onStream func(std.Context, fs.FileMode) (T, error)) (T, error) {
	var none T
	owner, err := core.From(ctx)
	if err == nil {
		err = owner.Admits(ctx)
	}
	if err != nil {
		return none, err
	}
	var (
		result  T
		failure error
		done    executor.Signal
		parted  atomic.Bool // by the operation's end or the caller's leaving; the second to come logs a failure
	)
	part := func() {
		if parted.Swap(true) && key.writes && failure != nil {
			owner.Logger().Error("writing a file failed after its caller had gone", "error", failure)
		}
	}
	finish := func(value T, err error) {
		defer done.Fire()
		result, failure = value, err
		part()
	}
	d := diskOf(owner)
	ending := endingOf(owner)
	if err := d.onPool(func() {
		mode := modeOf(key.path)
		if !isStream(mode) {
			finish(onFile())
			return
		}
		limit, release := ending.limit(ctx)
		d.onStreamWithin(limit, key, func(skipped error) {
			defer release()
			if skipped != nil {
				finish(none, &fs.PathError{Op: "open", Path: key.path, Err: skipped})
				return
			}
			finish(onStream(limit, mode))
		})
	}); err != nil {
		return none, err
	}
	executor.ConsumeBudget()
	if err := done.Wait(ctx); err != nil {
		part()
		return none, err
	}
	return result, failure
}
