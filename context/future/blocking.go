package future

import (
	std "context"
	"errors"

	"github.com/vertigo/vertigo/scheduler"
)

// Option is a setting for a blocking call.
type Option func(*settings)

type settings struct {
	pool  *scheduler.Pool
	queue *scheduler.Queue
	err   error
}

// OnPool runs the call on a pool other than its context's. Ordered calls keep their order across pools.
func OnPool(pool *scheduler.Pool) Option {
	return func(s *settings) {
		s.pool = pool
		if pool == nil {
			s.err = errors.New("future: the pool is nil")
		}
	}
}

// InQueue orders the call among the others in queue, and not among its context's.
func InQueue(queue *scheduler.Queue) Option {
	return func(s *settings) {
		s.queue = queue
		if queue == nil {
			s.err = errors.New("future: the queue is nil")
		}
	}
}

// Blocking runs fn on a worker pool, after the earlier Blocking calls of the same context have returned.
//
// fn is not a task: it may block, and must leave the verticle's state alone. Its context ends with ctx
// and with the instance, which waits for fn before its close hooks run. If that happens before fn's turn,
// fn is not called. The context does not end when fn returns, so the result may depend on it, as an sql.Tx does.
// A panic fails the future, and is handled like that of a task. If the pool's queue has a limit and is full,
// the future fails with scheduler.ErrQueueFull.
func Blocking[T any](ctx std.Context, fn func(std.Context) (T, error), opts ...Option) *Future[T] {
	return start(ctx, fn, opts, ordered)
}

// BlockingUnordered is Blocking for calls that may run in parallel, up to the size of the pool.
func BlockingUnordered[T any](ctx std.Context, fn func(std.Context) (T, error), opts ...Option) *Future[T] {
	return start(ctx, fn, opts, unordered)
}

// Go is BlockingUnordered on a goroutine of its own, for network calls that need no pool.
// fn may block. It takes neither a pool nor a queue.
func Go[T any](ctx std.Context, fn func(std.Context) (T, error), opts ...Option) *Future[T] {
	return start(ctx, fn, opts, unpooled)
}
