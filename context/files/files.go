// Package files reads and writes files without blocking a loop.
//
// In a task each call suspends only that task; anywhere else it blocks the goroutine. The work is done on
// the runtime's own pool, so busy workers do not hold it up, and in the order that one context asked for it.
package files

import (
	std "context"
	"io/fs"
	"os"
	"slices"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/scheduler"
)

// ReadFile is os.ReadFile.
func ReadFile(ctx std.Context, path string) ([]byte, error) {
	return whole(ctx, func() ([]byte, error) { return os.ReadFile(path) })
}

// WriteFile is os.WriteFile. If ctx ends first, the file may still be written.
func WriteFile(ctx std.Context, path string, data []byte, perm fs.FileMode) error {
	data = slices.Clone(data) // the caller may be back before it is written
	_, err := whole(ctx, func() (struct{}, error) { return struct{}{}, os.WriteFile(path, data, perm) })
	return err
}

func whole[T any](ctx std.Context, operation func() (T, error)) (T, error) {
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
	done, err := diskOf(owner).start(func() { result, failure = operation() })
	if err == nil {
		err = done.Wait(ctx)
	}
	if err != nil {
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
func (d *disk) start(operation func()) (done *core.Signal, err error) {
	pool, err := scheduler.Workers(core.Housekeeping(d.owner.Face()))
	if err != nil {
		return nil, err
	}
	done, work := new(core.Signal), d.owner.BeginWork()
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
