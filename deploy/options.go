package deploy

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/internal/option"
)

const maxInstances = 10_000_000

// Option is a setting for a deployment.
type Option func(*settings) error

type settings instance.Draft

// setting returns the option that makes a change.
func setting(change func(*instance.Settings) error) Option {
	return func(s *settings) error { return change(instance.SettingsIn((*instance.Draft)(s))) }
}

// Instances sets how many instances there are, from 1, the default, to ten million.
func Instances(n int) Option {
	return setting(func(s *instance.Settings) error {
		s.Instances = n
		if n < 1 || n > maxInstances {
			return fmt.Errorf("the number of instances must be from 1 to %d, not %d", maxInstances, n)
		}
		return nil
	})
}

// Worker runs each instance's tasks on a worker pool, one at a time, where they may block.
func Worker() Option { return ofKind(core.Worker) }

// MultiThreadedWorker runs each instance's tasks on a worker pool in parallel, so its state needs locks.
func MultiThreadedWorker() Option { return ofKind(core.MultiThreadedWorker) }

func ofKind(kind core.Kind) Option {
	return setting(func(s *instance.Settings) error {
		s.Kind = kind
		return nil
	})
}

// Pool gives the deployment a named worker pool, for its blocking calls and, if it is a worker, its tasks.
// All who name a pool share it, and must agree on its size.
func Pool(name string, size int) Option {
	return setting(func(s *instance.Settings) error {
		s.Pool, s.PoolSize = name, size
		if name == "" {
			return errors.New("the pool's name is empty")
		}
		return nil
	})
}

// LoopGroup puts the instances on the one loop that all deployments of that group share.
// They stay there under any placement, so no two of the group's tasks ever run at the same time.
func LoopGroup(name string) Option {
	return setting(func(s *instance.Settings) error {
		s.LoopGroup = name
		if name == "" {
			return errors.New("the loop group's name is empty")
		}
		return nil
	})
}

// Serial lets no task of an instance begin while one of its handlers, timer calls or posted tasks is unfinished, so
// its state cannot change across a wait. Such a task is unfinished until the blocking calls that it began have returned
// too. The listeners that it adds still run meanwhile, and so do Start and a Spawn that has begun.
//
// A request from such a task to its own instance fails at once. A cycle of requests through it can only time out.
func Serial() Option {
	return setting(func(s *instance.Settings) error {
		s.Serial = true
		return nil
	})
}

// DrainWait sets how long a stop waits for work that no task awaits: blocking calls, RequestAsync calls and kept
// requests. When none has ended for this long, the rest is cancelled and logged. The default is 500 ms.
// The stop's deadline still applies.
func DrainWait(d time.Duration) Option {
	return setting(func(s *instance.Settings) error { return option.Positive("the drain wait", &s.Limits.DrainWait, d) })
}

// TaskLimit sets how long one of the deployment's tasks may hold its loop or worker before the watchdog reports it.
// The default is that of the runtime, or of the pool. Blocking calls keep their pool's limit.
func TaskLimit(d time.Duration) Option {
	return setting(func(s *instance.Settings) error { return option.Positive("the task limit", &s.Limits.Task, d) })
}

// Config sets what Context.Config decodes. It is encoded as JSON when deploying, so later changes to
// config are not seen. Pass JSON text as a json.RawMessage.
func Config(config any) Option {
	return setting(func(s *instance.Settings) (err error) {
		if s.Config, err = json.Marshal(config); err != nil {
			return fmt.Errorf("encoding the configuration: %w", err)
		}
		return nil
	})
}

// Supervise sets what follows a panic in an instance. The default is actor.Resume.
func Supervise(policy actor.Policy) Option {
	return setting(func(s *instance.Settings) error {
		s.Policy = instance.Policy(policy)
		return s.Policy.Check()
	})
}

func applying(opts []Option) instance.Configure {
	return func(inherited instance.Settings) (instance.Settings, error) { return instance.Apply(inherited, opts) }
}
