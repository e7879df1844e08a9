package shareddata

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// Only a queue's writer calls what is in this file.

// A round takes no further operation after this many, nor asks a further caller after this long. That bounds how
// long the first waits for its commit, and how much a conflict with another node wastes.
const (
	roundOperations = 4096
	roundTime       = 20 * time.Millisecond
)

func (t *table[S]) write(q *queue[S]) {
	for conflicts := 0; ; {
		batch := t.next(q)
		if batch == nil {
			return
		}
		batch, err := t.round(q, batch, conflicts > 0)
		if errors.Is(err, storage.ErrConflict) {
			conflicts++
			t.each(batch, func(op *operation[S]) {
				if op.stage == included {
					op.stage = queued
				}
			})
			if t.stored.afterConflict(t.stored.closing, conflicts) == nil {
				continue
			}
			err = core.ErrClosed
		}
		conflicts = 0
		t.each(batch, func(op *operation[S]) {
			if op.stage != included && errors.Is(err, ErrOutcomeUnknown) {
				op.end(core.ErrClosed) // it has written nothing, and only a close leaves a commit in doubt
			} else {
				op.end(err)
			}
		})
	}
}

// next returns the oldest operations, or removes the queue if there are none.
func (t *table[S]) next(q *queue[S]) (batch []*operation[S]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for op := range q.operations.All() {
		if batch = append(batch, op); len(batch) == roundOperations {
			break
		}
	}
	if batch == nil {
		t.shrink.Delete(&t.queues, q.key)
	}
	return batch
}

func (t *table[S]) each(batch []*operation[S], fn func(*operation[S])) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, op := range batch {
		fn(op)
	}
}

// round tries a batch once, and returns the operations that the outcome is for. They all began before its read,
// so either that or its commit is an instant within each of their calls.
func (t *table[S]) round(q *queue[S], batch []*operation[S], fresh bool) ([]*operation[S], error) {
	s, ctx := t.stored, context.Background() // the client's calls end when it closes
	record, err := s.read(ctx, q.key, fresh)
	if err != nil {
		return batch, err
	}
	state, err := t.decode(record)
	if err == nil {
		var span trace.SpanContext
		var dirty bool
		if batch, span, dirty = t.applyAll(batch, &state); dirty {
			return batch, s.client.Commit(trace.ContextWithSpanContext(ctx, span), t.encode(q.key, state).If(record.Version))
		}
	}
	if !fresh && len(batch) > 0 && s.client.Traits().Lags { // no commit has proved that the read was current
		latest, err := s.read(ctx, q.key, true)
		if err != nil {
			return batch, err
		}
		if latest.Version != record.Version {
			return batch, storage.ErrConflict
		}
	}
	return batch, err
}

// applyAll returns the operations that it has applied, the span of one that is traced, and whether any changed state.
func (t *table[S]) applyAll(batch []*operation[S], state *S) (applied []*operation[S], span trace.SpanContext, dirty bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	applied, began := batch[:0], time.Now()
	for _, op := range batch {
		result := needsCaller
		for result == needsCaller && op.stage == queued {
			if result = op.apply(state); result == needsCaller && !t.ask(op) {
				break
			}
		}
		if result != needsCaller {
			applied = append(applied, op)
		}
		if result == changed {
			op.stage, dirty = included, true
			if op.span.IsSampled() {
				span = op.span
			}
		}
		if op.compute != nil && time.Since(began) > roundTime {
			break
		}
	}
	return applied, span, dirty
}

// ask has the caller run compute, and reports false if that is too slow. It unlocks mu meanwhile.
func (t *table[S]) ask(op *operation[S]) bool {
	answered := new(executor.Signal)
	op.stage, op.answered = asked, answered
	op.wake.Fire()
	defer t.stored.rt.AfterFunc(op.holdLimit.limit(), answered.Fire).Stop()
	unlocked(&t.mu, answered.WaitRegardless)
	if op.stage != asked {
		return true
	}
	op.remove(passed)
	return false
}
