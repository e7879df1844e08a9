// Package files reads and writes files without blocking a loop.
//
// In a task each call suspends only that task; anywhere else it blocks the goroutine. The work is done on
// the runtime's own pool, so busy workers do not hold it up, and in the order that one context asked for it.
// An open file that is not a regular one, such as a pipe, has an order of its own.
package files

import (
	std "context"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/scheduler"
)

// ReadFile is os.ReadFile.
func ReadFile(ctx std.Context, path string) ([]byte, error) {
	return whole(ctx, false, func() ([]byte, error) { return os.ReadFile(path) })
}

// WriteFile is os.WriteFile. If ctx ends first, the file may still be written, and a failure is logged.
func WriteFile(ctx std.Context, path string, data []byte, perm fs.FileMode) error {
	data = slices.Clone(data) // the caller may be back before it is written
	_, err := whole(ctx, true, func() (struct{}, error) { return struct{}{}, os.WriteFile(path, data, perm) })
	return err
}

func whole[T any](ctx std.Context, writes bool, operation func() (T, error)) (T, error) {
	var none T
	owner, err := core.From(ctx)
	if err == nil {
		err = owner.Admits(ctx)
	}
	if err != nil {
		return none, err
	}
	var result T
	var failure error
	var parted atomic.Bool // by the operation's end or the caller's leaving; the second to come logs a failure
	part := func() {
		if parted.Swap(true) && writes && failure != nil {
			owner.Logger().Error("writing a file failed after its caller had gone", "error", failure)
		}
	}
	done, err := diskOf(owner).start(func() {
		result, failure = operation()
		part()
	})
	if err != nil {
		return none, err
	}
	if err := done.Wait(ctx); err != nil {
		part()
		return none, err
	}
	return result, failure
}

// disk is one context's queue on the runtime's own pool.
type disk struct {
	owner *core.Context
	queue scheduler.Queue
}

type diskKey struct{}

func diskOf(owner *core.Context) *disk {
	d, ok := owner.Values().Load(diskKey{})
	if !ok {
		d, _ = owner.Values().LoadOrStore(diskKey{}, &disk{owner: owner})
	}
	return d.(*disk)
}

// start queues an operation, which the context waits for before it closes.
func (d *disk) start(operation func()) (done *executor.Signal, err error) {
	pool, err := scheduler.Workers(core.OnInternalPool(d.owner.Public()))
	if err != nil {
		return nil, err
	}
	done, work := new(executor.Signal), d.owner.BeginWork()
	if err = d.queue.Submit(pool, func() {
		defer work.Done()
		defer done.Fire()
		operation()
	}); err != nil {
		work.Done()
	}
	return done, err
}

// do runs an operation to its end, even if the caller is cancelled, because it may be using the caller's memory.
func (d *disk) do(operation func() error) error {
	var failure error
	done, err := d.start(func() { failure = operation() })
	if err != nil {
		return err
	}
	done.WaitRegardless()
	return failure
}
