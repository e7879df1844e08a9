package future

import (
	std "context"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/telemetry"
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
		if s.pool = pool; pool == nil {
			s.err = errors.New("future: the pool is nil")
		}
	}
}

// InQueue orders the call among the others in queue, and not among its context's.
func InQueue(queue *scheduler.Queue) Option {
	return func(s *settings) {
		if s.queue = queue; queue == nil {
			s.err = errors.New("future: the queue is nil")
		}
	}
}

// Blocking runs fn on a worker pool, after the earlier Blocking calls of the same context have returned.
//
// fn is not a task: it may block, and must leave the verticle's state alone. Its context ends with ctx
// and with the instance, which waits for fn before its close hooks run. If that happens before fn's turn,
// fn is not called. A panic fails the future, and is handled like that of a task.
func Blocking[T any](ctx std.Context, fn func(std.Context) (T, error), opts ...Option) *Future[T] {
	return call(ctx, fn, opts, true, func(owner *core.Context, s settings, run func()) error {
		if s.queue == nil {
			s.queue = queueOf(owner)
		}
		return s.queue.Submit(s.pool, run)
	})
}

// BlockingUnordered is Blocking for calls that may run in parallel, up to the size of the pool.
func BlockingUnordered[T any](ctx std.Context, fn func(std.Context) (T, error), opts ...Option) *Future[T] {
	return call(ctx, fn, opts, true, func(_ *core.Context, s settings, run func()) error {
		if s.queue != nil {
			return errors.New("future: an unordered call takes no queue")
		}
		return s.pool.Submit(run)
	})
}

var goRole = core.NewRole("future")

// Go is BlockingUnordered on a goroutine of its own, for network calls that need no pool.
// fn may block. It takes neither a pool nor a queue.
func Go[T any](ctx std.Context, fn func(std.Context) (T, error), opts ...Option) *Future[T] {
	return call(ctx, fn, opts, false, func(owner *core.Context, s settings, run func()) error {
		if s.pool != nil || s.queue != nil {
			return errors.New("future: Go takes neither a pool nor a queue")
		}
		owner.Runtime().Go(goRole, func() {
			defer core.Leave()
			run()
		})
		return nil
	})
}

type queueKey struct{}

func queueOf(owner *core.Context) *scheduler.Queue {
	queue, ok := owner.Values().Load(queueKey{})
	if !ok {
		queue, _ = owner.Values().LoadOrStore(queueKey{}, new(scheduler.Queue))
	}
	return queue.(*scheduler.Queue)
}

func call[T any](ctx std.Context, fn func(std.Context) (T, error), opts []Option, pooled bool,
	start func(*core.Context, settings, func()) error,
) *Future[T] {
	owner, err := core.From(ctx)
	if err != nil {
		return failed[T](nil, err)
	}
	s, err := settingsOf(ctx, opts, pooled)
	if err == nil && fn == nil {
		err = errNilFunction
	}
	if err == nil {
		err = owner.Admits(ctx)
	}
	if err != nil {
		return failed[T](owner, err)
	}

	if tracer := telemetry.TracerOf(owner.Runtime()); tracer != nil {
		fn = telemetry.TraceBlocking(ctx, tracer, fn)
	}
	result, work := &Future[T]{owner: owner}, owner.BeginWork()
	ctx, release := endingWith(ctx, owner)
	owner.BeginPending(core.PendingCall)
	done := func() {
		owner.EndPending(core.PendingCall)
		work.Done()
	}
	finish := func(value T, err error) {
		defer done()
		release()
		result.end(value, err)
	}
	var value T
	if refused := start(owner, s, func() {
		if err := ctx.Err(); err != nil {
			finish(value, &skippedError{err})
			return
		}
		core.Enter(owner, pooled)
		core.Guard(func() { value, err = fn(ctx) }, func(panicked error) {
			if owner.Runtime().Yield(); panicked == nil {
				finish(value, err)
				return
			}
			defer done()
			release()
			result.whenEnded(func(T, error) {}) // the panic is reported, so it is not unobserved
			result.fail(panicked)
			owner.FailLater(panicked)
		})
	}); refused != nil {
		finish(value, refused)
	}
	return result
}

// skippedError is the failure of a call that was never made. Unlike other cancellations it is logged
// if nobody asks for it, because the caller may believe that the work was done.
type skippedError struct{ cause error }

func (e *skippedError) Error() string {
	return fmt.Sprintf("future: the blocking call was not made: %v", e.cause)
}

func (e *skippedError) Unwrap() error { return e.cause }

func worthLogging(err error) bool {
	_, skipped := err.(*skippedError) //nolint:errorlint // only a call's own failure, not one passed on
	return skipped || err != nil && !errors.Is(err, std.Canceled)
}

func settingsOf(ctx std.Context, opts []Option, pooled bool) (settings, error) {
	var s settings
	for _, opt := range opts {
		if opt == nil {
			return s, errors.New("future: an option is nil")
		}
		opt(&s)
	}
	if s.err == nil && s.pool == nil && pooled {
		s.pool, s.err = scheduler.Workers(ctx)
	}
	return s, s.err
}

// endingWith returns ctx, made to end with owner too. A close hook's call outlasts that, so it is left alone.
func endingWith(ctx std.Context, owner *core.Context) (std.Context, func()) {
	if ctx == owner.Public() || owner.Reached(core.Cancel) {
		return ctx, func() {}
	}
	ctx, cancel := std.WithCancel(ctx)
	stop := std.AfterFunc(owner.Public(), cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
