package files

import (
	std "context"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/scheduler"
)

var streamRole = executor.NewRole("file-stream")

// disk runs one context's file operations, which the context waits for before it closes.
type disk struct {
	owner *core.Context
	queue scheduler.Queue

	mu      sync.Mutex
	streams map[streamKey]*container.FIFO[func()] // a key is here exactly while a goroutine works off its queue
}

// streamKey names one direction of a stream: of an open file, or of the whole-file calls on a path.
type streamKey struct {
	file   *File
	path   string
	writes bool
}

type diskKey struct{}

func diskOf(owner *core.Context) *disk {
	d, ok := owner.Values().Load(diskKey{})
	if !ok {
		d, _ = owner.Values().LoadOrStore(diskKey{}, &disk{owner: owner, streams: map[streamKey]*container.FIFO[func()]{}})
	}
	return d.(*disk)
}

// onPool queues an operation in the context's order, on the runtime's own pool.
func (d *disk) onPool(operation func()) error {
	pool, err := scheduler.Workers(core.OnInternalPool(d.owner.Public()))
	if err != nil {
		return err
	}
	work := d.owner.BeginWork()
	if err = d.queue.Submit(pool, func() {
		defer work.Done()
		operation()
	}); err != nil {
		work.Done()
	}
	return err
}

// onStream queues an operation in a stream's order, on a goroutine that nothing else needs.
func (d *disk) onStream(key streamKey, operation func()) {
	d.mu.Lock()
	waiting, active := d.streams[key]
	if active {
		waiting.Push(operation)
	} else {
		d.streams[key] = new(container.FIFO[func()])
	}
	d.mu.Unlock()
	if active {
		return
	}
	work := d.owner.BeginWork()
	d.owner.Runtime().Go(streamRole, func() {
		defer work.Done()
		for next := operation; next != nil; next = d.nextOnStream(key) {
			next()
		}
	})
}

// onStreamWithin is onStream for an operation that is called once: in its turn with nil or, if limit ends before that,
// at once with the reason.
func (d *disk) onStreamWithin(limit std.Context, key streamKey, operation func(skipped error)) {
	stop := std.AfterFunc(limit, func() { operation(limit.Err()) })
	d.onStream(key, func() {
		if stop() {
			operation(nil)
		}
	})
}

func (d *disk) nextOnStream(key streamKey) func() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if waiting := d.streams[key]; waiting.Len() > 0 {
		return waiting.Pop()
	}
	delete(d.streams, key)
	return nil
}

// queue is the order of an open file's operations: its context's, unless stream is set.
type queue struct {
	disk   *disk
	stream streamKey
}

func (q queue) start(operation func()) (done *executor.Signal, err error) {
	done = new(executor.Signal)
	run := func() {
		defer done.Fire()
		operation()
	}
	if q.stream.file == nil {
		return done, q.disk.onPool(run)
	}
	q.disk.onStream(q.stream, run)
	return done, nil
}

// do runs an operation to its end, even if the caller is cancelled, because it may be using the caller's memory.
func (q queue) do(operation func() error) error {
	var failure error
	done, err := q.start(func() { failure = operation() })
	if err != nil {
		return err
	}
	executor.ConsumeBudget()
	done.WaitRegardless()
	return failure
}
