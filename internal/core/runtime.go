package core

import (
	"context"
	"log/slog"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/timer"
)

// Settings are a runtime's options. They do not change once it exists.
type Settings struct {
	Loops, Workers, InternalWorkers int
	WorkersChosen                   bool // an option has set Workers
	WorkerQueueLimit                int  // zero for none
	LoopTaskLimit, WorkerTaskLimit  time.Duration
	NoWatchdog, NoTaskChecks        bool
	Pinned, PlacementChosen         bool // PlacementChosen says that an option has set Pinned by name

	Args          []string
	Logger        *slog.Logger
	OnPanic       func(error)
	OnBlocked     func(stats.Blocked)
	Starter       func(name string, run func())
	Cluster       Cluster
	TestScheduler TestScheduler

	// Extensions holds the options whose types belong to packages above this one, under those packages' keys.
	Extensions map[any]any
}

// Option is vertigo.Option. It is declared here so that packages below the root can offer options too.
type Option func(*Settings) error

// Runtime is the state that the contexts of one runtime share.
type Runtime struct {
	Settings
	Scheduler   Scheduler
	DeadLetters DeadLetters
	Panics      stats.IncidentLog
	Overruns    stats.IncidentLog // of a task's time limit
	Restarts    atomic.Uint64
	Failures    stats.FailureLog
	Flows       stats.Flows
	Collectors  container.Hooks[func(*Collection)]
	// Stalls counts the runtime's own work that holds a lock for long. More loops would only queue for that lock.
	Stalls atomic.Int32
	// Killed is set by the test kit. What Call and Post are given then no longer runs, and new contexts are closed.
	Killed atomic.Bool
	// Starting is set by the launcher until its verticle has been deployed.
	Starting atomic.Bool

	public         func(*Context) context.Context
	root           *Context
	outside        Group
	epoch          time.Time
	timers, pauses timer.Queue
	goroutines     executor.Latch
	services       services
	closing        atomic.Bool // written under mu
	ended          atomic.Bool // the close has run its course
	closed         executor.Latch
	closeErr       error // written before closed opens

	mu        sync.Mutex
	contexts  container.List[*Context]
	resources []Resource
	released  bool
	sealed    bool // a new context is born closed
}

// NewRuntime returns a runtime that has started no goroutine but its watchdog.
// public converts a context to the type that users see.
func NewRuntime(settings Settings, public func(*Context) context.Context) *Runtime {
	rt := &Runtime{Settings: settings, public: public, epoch: time.Now()}
	rt.timers.Init(rt)
	rt.pauses.Init(rt)
	rt.DeadLetters.rt, rt.DeadLetters.logging.Interval = rt, time.Second
	rt.services.table.Store(new([]any))
	rt.closed.Add(1)
	rt.Scheduler = NewScheduler(rt)
	rt.outside.Workers, rt.outside.Limits = rt.Scheduler.Workers(), NoLimits
	rt.root = rt.NewOutsideContext()
	return rt
}

// Root returns the runtime's own context.
func (rt *Runtime) Root() *Context { return rt.root }

// Here returns the caller's current context if that is one of this runtime's, and else the root.
func (rt *Runtime) Here() *Context {
	if c := Current(); c != nil && c.rt == rt {
		return c
	}
	return rt.root
}

// NewOutsideContext returns an event-loop context that belongs to no deployment.
func (rt *Runtime) NewOutsideContext() *Context { return rt.NewContext(&rt.outside, 0, nil) }

// Now reads the monotonic clock.
func (rt *Runtime) Now() timer.Instant { return timer.Instant(time.Since(rt.epoch)) }

// Time converts an instant to a time.
func (rt *Runtime) Time(t timer.Instant) time.Time { return rt.epoch.Add(time.Duration(t)) }

// InstantOf converts a time to an instant.
func (rt *Runtime) InstantOf(t time.Time) timer.Instant { return timer.Instant(t.Sub(rt.epoch)) }

// Lifecycle is the role of goroutines that see a stop through.
var Lifecycle = executor.NewRole("lifecycle")

// Go starts a goroutine that Close waits for.
func (rt *Runtime) Go(role executor.Role, fn func()) { rt.GoDrive(nil, role, fn) }

// GoDrive is Go for a goroutine that may drive a lane.
func (rt *Runtime) GoDrive(lane *executor.Lane, role executor.Role, fn func()) {
	rt.goroutines.Add(1)
	rt.start(lane, role, &rt.goroutines, fn)
}

// start counts fn as done on running when it ends.
func (rt *Runtime) start(lane *executor.Lane, role executor.Role, running *executor.Latch, fn func()) {
	run := func() {
		defer running.Done()
		pprof.SetGoroutineLabels(role.Labels())
		fn()
	}
	switch {
	case rt.TestScheduler != nil:
		rt.TestScheduler.Go(lane, run)
	case rt.Starter != nil:
		rt.Starter(role.Name(), run)
	default:
		go run()
	}
}

// Own makes r a resource of the runtime. It takes part in the phases Flush, Children and Release, unless
// the last has begun, which Own reports as false.
func (rt *Runtime) Own(r Resource) bool {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if !rt.released {
		rt.resources = append(rt.resources, r)
	}
	return !rt.released
}

// Contexts returns the contexts that have not ended, oldest first.
func (rt *Runtime) Contexts() []*Context {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return slices.Collect(rt.contexts.All())
}

func (rt *Runtime) addContext(c *Context) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	switch {
	case rt.sealed || rt.Killed.Load():
		c.scope.Cancel()
		c.reached.Store(^uint32(Crash))
		return
	case rt.closing.Load():
		c.reached.Store(uint32(EndIntake))
	}
	rt.contexts.Push(&c.listed, c)
}

func (rt *Runtime) removeContext(c *Context) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.contexts.Remove(&c.listed)
}
