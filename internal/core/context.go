package core

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/lazyctx"
	"github.com/vertigo/vertigo/internal/pending"
	"github.com/vertigo/vertigo/internal/shed"
	"github.com/vertigo/vertigo/internal/timer"
)

// Kind says where a context's tasks run.
type Kind uint8

// The kinds of context.
const (
	EventLoop Kind = iota
	Worker
	MultiThreadedWorker
)

// Context is one life of an instance, or a place for outside code's callbacks.
// It has no exported or embedded field, because the public Context is defined on it.
type Context struct {
	rt         *Runtime
	reached    atomic.Uint32 // the phases begun; written under mu
	posted     atomic.Int32  // tasks from Enqueue that have not begun
	owner      executor.Owner
	group      *Group
	supervisor Supervisor // nil outside deployments
	index      int32
	tasks      executor.Port
	scope      lazyctx.Scope
	extras     atomic.Pointer[extras]
	listed     container.Link[*Context] // guarded by rt.mu

	mu        sync.Mutex
	resources container.List[Resource]
	onPanic   func(error)
}

// extras is what an idle verticle does without.
type extras struct {
	timers        timer.Queue
	work          executor.Latch // blocking calls and overlapping tasks
	background    executor.Latch // Go and Spawn
	intake        lazyctx.Scope
	pending       pending.Work
	timerCalls    atomic.Pointer[executor.Latch] // see RunTimerCall
	intakeOverran atomic.Bool
	overload      shed.Estimate
	values        sync.Map
}

// NewContext returns the first life of an instance, with a new mailbox.
func (rt *Runtime) NewContext(group *Group, index int, supervisor Supervisor) *Context {
	return rt.newLife(group, int32(index), supervisor, rt.Scheduler.NewMailbox(group))
}

// NextLife returns a new context on the mailbox of c.
func (c *Context) NextLife() *Context {
	return c.rt.newLife(c.group, c.index, c.supervisor, c.owner.Mailbox())
}

func (rt *Runtime) newLife(group *Group, index int32, supervisor Supervisor, box *executor.Mailbox) *Context {
	c := &Context{rt: rt, group: group, index: index, supervisor: supervisor}
	c.owner.Init(rt.public(c), (*host)(c), box)
	if group.Serial {
		c.owner.MakeSerial()
	}
	c.OpenPort(&c.tasks, (*postHandler)(c), executor.Overlapping)
	rt.addContext(c)
	if group.Kind == MultiThreadedWorker {
		c.needExtras() // now, because Post counts pending work while it holds mu
	}
	return c
}

// Key is the context key under which a standard context yields the *Context that it derives from.
type Key struct{}

// From returns the context that ctx derives from.
func From(ctx context.Context) (*Context, error) {
	if ctx == nil {
		return nil, ErrNilContext
	}
	c, ours := ctx.Value(Key{}).(*Context)
	switch {
	case !ours:
		return nil, ErrUnbound
	case c == nil:
		return nil, ErrNilContext
	}
	return c, nil
}

// Runtime returns the context's runtime.
func (c *Context) Runtime() *Runtime { return c.rt }

// Group returns what the context shares with the other instances of its deployment.
func (c *Context) Group() *Group { return c.group }

// Index returns the instance's number within its group.
func (c *Context) Index() int { return int(c.index) }

// Supervisor returns the instance, or nil outside deployments.
func (c *Context) Supervisor() Supervisor { return c.supervisor }

// Owner returns the context as the executor sees it.
func (c *Context) Owner() *executor.Owner { return &c.owner }

// OpenPort connects port to the context's mailbox. Only a multi-threaded worker's tasks can overlap.
func (c *Context) OpenPort(port *executor.Port, handler executor.Handler, traits executor.Traits) {
	if c.group.Kind != MultiThreadedWorker {
		traits &^= executor.Overlapping
	}
	port.Open(&c.owner, handler, c.withSerial(traits))
}

func (c *Context) withSerial(traits executor.Traits) executor.Traits {
	if c.group.Serial && traits&executor.Urgent == 0 {
		return traits | executor.Serial
	}
	return traits
}

// Mailbox returns the context's task queue.
func (c *Context) Mailbox() *executor.Mailbox { return c.owner.Mailbox() }

// Lane returns the lane of the context's latest slice.
func (c *Context) Lane() *executor.Lane { return c.Mailbox().Lane() }

// SliceSize returns how many tasks the context runs in one slice, before its neighbours run.
func (c *Context) SliceSize() int { return c.Lane().Config().SliceSize }

// Public returns the context as users see it.
func (c *Context) Public() context.Context { return c.owner.Context() }

// Logger returns the runtime's logger, naming the instance if there is one.
func (c *Context) Logger() *slog.Logger {
	if c.group.ID == "" {
		return c.rt.Logger
	}
	return c.rt.Logger.With("verticle", c.group.Name, "deployment", c.group.ID, "instance", c.Index())
}

// Done is context.Context's.
func (c *Context) Done() <-chan struct{} {
	return c.scope.Get(func() (context.Context, context.CancelFunc) { return context.WithCancel(context.Background()) }).Done()
}

// Err is context.Context's.
func (c *Context) Err() error {
	if c.scope.Peek() == nil && !c.Reached(Cancel) { // with no Done to agree with, it is not ahead of the phase
		return nil
	}
	return c.scope.Err()
}

// Value is context.Context's. It lets derived contexts find the scope, which saves each a goroutine.
func (c *Context) Value(key any) any {
	if _, ok := key.(Key); ok {
		return c
	}
	if scope := c.scope.Peek(); scope != nil {
		return scope.Value(key)
	}
	return nil
}

func (c *Context) needExtras() *extras {
	if x := c.extras.Load(); x != nil {
		return x
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.extras.Load() == nil {
		x := new(extras)
		x.timers.Init(c.rt)
		if c.Reached(Cancel) {
			x.timers.Close(ErrClosed)
		}
		if c.Reached(EndIntake) {
			x.intake.Cancel()
		}
		c.extras.Store(x)
	}
	return c.extras.Load()
}

// Values is the context's key-value store. Packages keep their own state in it under private keys.
func (c *Context) Values() *sync.Map { return &c.needExtras().values }

// Overload returns the estimate for the context's blocking calls.
func (c *Context) Overload() *shed.Estimate { return &c.needExtras().overload }

// Timers returns the context's timers, which end when it is cancelled.
func (c *Context) Timers() *timer.Queue { return &c.needExtras().timers }

// Timeouts returns the queue for the timeout of a call made now. Close hooks may still make calls
// after c is cancelled, and those use the runtime's.
func (c *Context) Timeouts() *timer.Queue {
	if c.Reached(Cancel) {
		return &c.rt.timers
	}
	return c.Timers()
}

// Admits returns the reason, if any, why a call with ctx, which derives from c, may not start.
func (c *Context) Admits(ctx context.Context) error {
	if c.Reached(Abandon) || ctx == c.Public() && c.Reached(Cancel) {
		return ErrClosed
	}
	if ctx == c.Public() {
		return nil
	}
	return ctx.Err()
}

// String names the context for people.
func (c *Context) String() string {
	if c.group.ID == "" {
		return "a context outside any deployment"
	}
	return fmt.Sprintf("%q (deployment %s, instance %d)", c.group.Name, c.group.ID, c.index)
}
