package vertigo

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/scheduler"
	"github.com/vertigo/vertigo/store"
)

const maxEventLoops = 65_536

// Option is a setting for New.
type Option = core.Option

func defaults() core.Settings {
	return core.Settings{
		Loops:           2 * runtime.GOMAXPROCS(0),
		Workers:         20,
		InternalWorkers: 20,
		LoopTaskLimit:   2 * time.Second,
		WorkerTaskLimit: time.Minute,
		Args:            os.Args[min(1, len(os.Args)):],
		Logger:          slog.Default(),
		Extensions:      map[any]any{},
	}
}

// WithEventLoops sets the number of event loops, up to 65,536. The default is twice GOMAXPROCS.
// Unless [WithPlacement] is given too it means scheduler.Pinned, so that the program can know who shares a loop.
// With scheduler.Balanced it is the least number, since loops are added while others are blocked.
func WithEventLoops(n int) Option {
	return func(s *core.Settings) error {
		s.Loops = n
		if n < 1 || n > maxEventLoops {
			return fmt.Errorf("the number of event loops must be from 1 to %d, not %d", maxEventLoops, n)
		}
		s.Pinned = s.Pinned || !s.PlacementChosen
		return nil
	}
}

// WithPlacement says whether instances may move between event loops. The default is scheduler.Balanced,
// or scheduler.Pinned with [WithEventLoops]. It overrides either, wherever it is among the options.
func WithPlacement(placement scheduler.Placement) Option {
	return func(s *core.Settings) error {
		if placement != scheduler.Balanced && placement != scheduler.Pinned {
			return fmt.Errorf("the placement must be scheduler.Balanced or scheduler.Pinned, not %v", placement)
		}
		s.Pinned, s.PlacementChosen = placement == scheduler.Pinned, true
		return nil
	}
}

// WithWorkers sets the size of the pool for worker verticles and blocking calls. The default is 20.
// It also bounds the turns of multi-threaded entity hosts, which otherwise have a pool of 1,024.
func WithWorkers(n int) Option {
	return func(s *core.Settings) error {
		s.WorkersChosen = true
		return setPositive(&s.Workers, n, "the number of workers")
	}
}

// WithWorkerQueueLimit sets how many jobs may wait for the pool of [WithWorkers], as scheduler.QueueLimit does for
// a named pool. By default there is no limit.
func WithWorkerQueueLimit(n int) Option {
	return func(s *core.Settings) error { return setPositive(&s.WorkerQueueLimit, n, "the worker queue limit") }
}

// WithInternalWorkers sets the size of the pool for the runtime's own blocking work, such as files.
// The default is 20.
func WithInternalWorkers(n int) Option {
	return func(s *core.Settings) error {
		return setPositive(&s.InternalWorkers, n, "the number of internal workers")
	}
}

// WithLoopTaskLimit sets how long a task may hold an event loop before it is reported. The default is 2 s.
func WithLoopTaskLimit(d time.Duration) Option {
	return func(s *core.Settings) error { return setPositive(&s.LoopTaskLimit, d, "the loop task limit") }
}

// WithWorkerTaskLimit sets how long a task or blocking call may hold a worker before it is reported.
// The default is 60 s.
func WithWorkerTaskLimit(d time.Duration) Option {
	return func(s *core.Settings) error { return setPositive(&s.WorkerTaskLimit, d, "the worker task limit") }
}

func setPositive[N int | time.Duration](setting *N, n N, what string) error {
	*setting = n
	if n <= 0 {
		return fmt.Errorf("%s must be positive, not %v", what, n)
	}
	return nil
}

// WithLogger sets the logger. The default is slog.Default.
func WithLogger(logger *slog.Logger) Option {
	return func(s *core.Settings) error {
		s.Logger = logger
		return needs(logger != nil, "the logger")
	}
}

// WithPanicHandler sets the handler for the panics of contexts that have none of their own; by default they
// are logged. It runs where the panic happened, so it must be safe for concurrent use and must not block.
func WithPanicHandler(handler func(error)) Option {
	return func(s *core.Settings) error {
		s.OnPanic = handler
		return needs(handler != nil, "the panic handler")
	}
}

// WithBlockedHandler sets the handler for tasks over their limit; by default they are logged.
// It runs off the loops, one report at a time. It may block, but the watchdog waits for it.
func WithBlockedHandler(handler func(scheduler.Blocked)) Option {
	return func(s *core.Settings) error {
		s.OnBlocked = func(b stats.Blocked) { handler(scheduler.Blocked(b)) }
		return needs(handler != nil, "the blocked handler")
	}
}

// WithGoroutineStarter sets how the runtime starts the goroutines of its loops, pools and background work.
// start is given a name such as "loop-0" or "pool-workers", which is also the goroutine's pprof label
// "vertigo". It must call run on a new goroutine that is not locked to its thread, and must not block or
// call into the runtime.
func WithGoroutineStarter(start func(name string, run func())) Option {
	return func(s *core.Settings) error {
		s.Starter = start
		return needs(start != nil, "the goroutine starter")
	}
}

func needs(given bool, what string) error {
	if !given {
		return errors.New(what + " is nil")
	}
	return nil
}

// WithCluster joins the runtime's bus to those of other processes, through a node from cluster.Connect.
// New returns once their consumers are known. The runtime closes the node.
func WithCluster(node eventbus.Transport) Option {
	return func(s *core.Settings) error {
		if node != nil {
			s.Cluster = node.Link()
		}
		return needs(s.Cluster != nil, "the cluster node")
	}
}

// WithStore sets where entities and shared data are kept. The runtime closes the store.
// A disk or memory store cannot be used with [WithCluster].
func WithStore(kept store.Store) Option {
	return func(s *core.Settings) error {
		if kept != nil {
			storeclient.Use(s, kept.Backend())
		}
		return needs(kept != nil, "the store")
	}
}

// WithArgs sets what Context.Args returns. The default is the process's arguments.
func WithArgs(args ...string) Option {
	return func(s *core.Settings) error {
		s.Args = slices.Clone(args)
		return nil
	}
}

// WithoutTaskChecks makes Context.MustBeInTask do nothing.
func WithoutTaskChecks() Option {
	return func(s *core.Settings) error {
		s.NoTaskChecks = true
		return nil
	}
}

// WithoutWatchdog turns the watchdog off, so that no task is timed, and no task or growing queue is reported.
func WithoutWatchdog() Option {
	return func(s *core.Settings) error {
		s.NoWatchdog = true
		return nil
	}
}
