package future

import (
	"cmp"
	std "context"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/pending"
	"github.com/vertigo/vertigo/internal/shed"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/scheduler"
)

// placement is where a blocking call runs.
type placement uint8

const (
	ordered placement = iota
	unordered
	unpooled
)

type callName[T any] func(std.Context) (T, error)

func (n callName[T]) String() string { return "the blocking call " + core.FuncName(n) }

// call is one blocking call. Its caller fills it in, and from then on the goroutine that runs it owns it.
type call[T any] struct {
	result   Future[T]
	ctx      std.Context
	fn       func(std.Context) (T, error)
	work     *executor.Latch
	activity *executor.Activity // of the task that began it, or nil
	timed    shed.Work          // if it has a deadline and a pool
	named    pending.Link
	name     callName[T]
}

func start[T any](ctx std.Context, fn func(std.Context) (T, error), opts []Option, where placement) *Future[T] {
	owner, err := core.From(ctx)
	if err != nil {
		return failed[T](nil, err)
	}
	s, err := settingsOf(ctx, opts, where)
	if err == nil && fn == nil {
		err = errNilFunction
	}
	if err == nil {
		err = owner.Admits(ctx)
	}
	if err != nil {
		return failed[T](owner, err)
	}

	c := &call[T]{name: fn, work: owner.BeginWork(), activity: executor.Current().BeginCall()}
	if tracer := telemetry.TracerOf(owner.Runtime()); tracer != nil {
		fn = telemetry.TraceBlocking(ctx, tracer, fn)
	}
	c.fn, c.result.owner, c.result.isCall = fn, owner, true
	if deadline, ok := ctx.Deadline(); ok && where != unpooled {
		c.timed = shed.Work{Queued: owner.Runtime().Now(), Deadline: owner.Runtime().InstantOf(deadline)}
	}
	c.ctx = endingWith(ctx, owner)
	owner.BeginPending(pending.Call, &c.named, c.name)
	switch where {
	case unpooled:
		owner.Runtime().Go(goRole, func() {
			defer core.Leave()
			c.run()
		})
	case unordered:
		err = s.pool.Submit(c.run)
	default:
		if s.queue == nil {
			s.queue = queueOf(owner)
		}
		c.result.queue = s.queue
		err = s.queue.Submit(s.pool, c.run)
	}
	if err != nil {
		c.fail(err)
	}
	return &c.result
}

func (c *call[T]) run() {
	if err := cmp.Or(c.admit(), c.ctx.Err()); err != nil {
		c.fail(&core.SkippedError{What: "future: the blocking call was not made", Cause: err})
		return
	}
	var (
		value T
		err   error
		owner = c.result.owner
	)
	core.Enter(owner)
	core.Guard(func() { value, err = c.fn(c.ctx) }, func(panicked error) {
		owner.Runtime().Yield()
		defer c.done()
		if c.timed.Deadline != 0 {
			owner.Overload().Ended(c.timed, owner.Runtime())
		}
		if panicked == nil {
			c.result.end(value, err)
			return
		}
		c.result.markHandled() // the panic is reported, so it is not unobserved
		c.result.fail(panicked)
		owner.FailLater(panicked)
	})
}

var errTooLate = fmt.Errorf("%w: its pool is overloaded, and too little time was left", std.DeadlineExceeded)

// admit sheds a call as a consumer does a request, since a handler that awaits one has its queue here.
func (c *call[T]) admit() error {
	if c.timed.Deadline == 0 {
		return nil
	}
	owner := c.result.owner
	if c.timed.Began = owner.Runtime().Now(); c.timed.Began-c.timed.Queued <= (c.timed.Deadline-c.timed.Queued)/256 {
		owner.Overload().Clear() // it has hardly waited
	} else if !owner.Overload().Admits(c.timed) && c.timed.Began < c.timed.Deadline {
		return errTooLate
	}
	return nil
}

func (c *call[T]) fail(err error) {
	defer c.done()
	c.result.fail(err)
}

// done lets go of all but the result, which may be kept for long.
func (c *call[T]) done() {
	c.result.owner.EndPending(pending.Call, &c.named)
	c.activity.EndCall()
	c.ctx, c.fn, c.name, c.activity = nil, nil, nil, nil
	c.work.Done()
}

func settingsOf(ctx std.Context, opts []Option, where placement) (s settings, err error) {
	if len(opts) > 0 {
		given := new(settings) // it escapes, so only a call with options pays for it
		for _, opt := range opts {
			if opt == nil {
				return s, errors.New("future: an option is nil")
			}
			opt(given)
		}
		s = *given
	}
	switch {
	case s.err != nil:
		err = s.err
	case where == unpooled && (s.pool != nil || s.queue != nil):
		err = errors.New("future: Go takes neither a pool nor a queue")
	case where == unordered && s.queue != nil:
		err = errors.New("future: an unordered call takes no queue")
	case where != unpooled && s.pool == nil:
		s.pool, err = scheduler.Workers(ctx)
	}
	return s, err
}

var goRole = executor.NewRole("future")

type queueKey struct{}

func queueOf(owner *core.Context) *scheduler.Queue {
	queue, ok := owner.Values().Load(queueKey{})
	if !ok {
		queue, _ = owner.Values().LoadOrStore(queueKey{}, new(scheduler.Queue))
	}
	return queue.(*scheduler.Queue)
}

// worthLogging leaves out cancellations, unless they kept work from being done that its caller may believe was.
func worthLogging(err error, abandoned bool) bool {
	if _, skipped := errors.AsType[*core.SkippedError](err); skipped {
		return !abandoned
	}
	return err != nil && !errors.Is(err, std.Canceled)
}
