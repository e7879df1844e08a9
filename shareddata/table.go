package shareddata

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/petermattis/goid"
	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// table is the records of one kind, each of which decodes to an S. A record's writes queue, and one goroutine, its
// writer, applies them in rounds: it reads the record, applies those that have queued, and commits the result on
// the condition that the record is as it was. So the callers of one node never conflict, and share commits.
//
// A queue exists for as long as its writer runs: whoever makes it starts that, under mu, and the writer removes
// it, under mu, when it is empty. mu guards the queues and their operations.
type table[S any] struct {
	stored *stored
	decode func(storage.Record) (S, error)
	encode func(storage.Key, S) storage.Write

	mu     sync.Mutex
	queues map[storage.Key]*queue[S]
	shrink container.Shrinker[storage.Key, *queue[S]]
}

type queue[S any] struct {
	key        storage.Key
	operations container.List[*operation[S]] // each stays until it has ended, so a round can be repeated
	length     int
	computing  int64 // the goroutine whose compute the writer is waiting for, or zero
}

// effect is what applying an operation has done.
type effect uint8

const (
	unchanged effect = iota
	changed
	needsCaller // nothing, until its caller has run compute
)

// stage is where an operation is.
type stage uint8

const (
	queued   stage = iota
	included       // it has changed what the writer is about to commit
	asked          // the writer waits for compute
	passed         // the writer has stopped waiting, and the caller queues it again after compute
	ended          // it has its result, or its caller has left
)

// operation is one call. What its two functions share belongs to the caller while it is asked or passed and once
// it has its result, and else to the writer.
type operation[S any] struct {
	apply   func(*S) effect // the writer calls it, in each round, under mu
	compute func()          // the caller does, without

	span      trace.SpanContext
	queue     *queue[S]
	link      container.Link[*operation[S]]
	stage     stage
	err       error
	holdLimit holdLimit
	wake      *executor.Signal // what the caller waits for
	answered  *executor.Signal // what the writer waits for
}

func (t *table[S]) get(ctx context.Context, key storage.Key) (none S, _ error) {
	record, err := t.stored.read(ctx, key, true)
	if err != nil {
		return none, err
	}
	return t.decode(record)
}

// run returns nil once the operation has been applied to the record, and all that it saw or did is durable.
func (t *table[S]) run(ctx context.Context, key storage.Key, op *operation[S]) error {
	op.span = trace.SpanContextFromContext(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	if q := t.queues[key]; q != nil && q.computing == goid.Get() {
		return ErrReentrant
	} else if q != nil && q.length >= maxWaiting {
		return errTooManyWaiting
	}
	t.push(key, op)
	defer op.leave()
	for {
		var err error
		wake := new(executor.Signal)
		op.wake = wake
		unlocked(&t.mu, func() { err = wake.Wait(ctx) })
		switch {
		case op.stage == ended:
			return op.err
		case err != nil && op.stage == included:
			return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
		case err != nil:
			return err
		case op.holdLimit.exhausted():
			return errTooSlow
		}
		if err := t.answer(ctx, key, op); err != nil {
			return err
		}
	}
}

// answer runs compute, and gives the operation back to the writer.
func (t *table[S]) answer(ctx context.Context, key storage.Key, op *operation[S]) error {
	if op.stage == asked {
		op.queue.computing = goid.Get()
	}
	began := time.Now()
	unlocked(&t.mu, op.compute)
	if op.stage == asked {
		op.stage, op.queue.computing = queued, 0
		op.answered.Fire()
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	op.holdLimit.overran(time.Since(began))
	t.push(key, op)
	return nil
}

func (t *table[S]) push(key storage.Key, op *operation[S]) {
	q := t.queues[key]
	if q == nil {
		q = &queue[S]{key: key}
		if t.queues == nil {
			t.queues = map[storage.Key]*queue[S]{}
		}
		t.queues[key] = q
		t.stored.start(func() { t.write(q) })
	}
	op.queue, op.stage = q, queued
	q.operations.Push(&op.link, op)
	q.length++
}

// remove takes the operation out of its queue, if it is in one.
func (op *operation[S]) remove(next stage) {
	if op.stage == asked {
		op.queue.computing = 0
	}
	op.stage = next
	if op.queue.operations.Remove(&op.link) {
		op.queue.length--
	}
}

// leave is called however the caller goes, so that the writer does not wait for one whose compute has panicked.
func (op *operation[S]) leave() {
	if op.stage == asked {
		op.answered.Fire()
	}
	op.remove(ended)
}

// end gives the operation its result, unless it is with its caller.
func (op *operation[S]) end(err error) {
	if op.stage == queued || op.stage == included {
		op.err = err
		op.remove(ended)
		op.wake.Fire()
	}
}
