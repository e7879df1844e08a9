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

type settings struct {
	instances int
	kind      core.Kind
	loopGroup string
	config    []byte
	serial    bool
	limits    core.Limits
	extras
}

// extras are the settings that a core.Group does not keep, and that most deployments leave alone.
type extras struct {
	pool     string
	poolSize int
	policy   instance.Policy
	token    uint64 // the fencing token, for a deployment under a lease
}

var defaults = settings{instances: 1}

func init() {
	instance.DescribeOptions = func(opts any) (instance.Options, error) {
		s := defaults
		if err := s.apply(opts.([]Option)); err != nil {
			return instance.Options{}, err
		}
		return instance.Options{
			Instances: s.instances, Kind: s.kind, LoopGroup: s.loopGroup, Pool: s.pool, PoolSize: s.poolSize,
			Config: s.config, Serial: s.serial, Limits: s.limits, Policy: s.policy,
		}, nil
	}
}

// Instances sets how many instances there are, from 1, the default, to ten million.
func Instances(n int) Option {
	return func(s *settings) error {
		s.instances = n
		if n < 1 || n > maxInstances {
			return fmt.Errorf("the number of instances must be from 1 to %d, not %d", maxInstances, n)
		}
		return nil
	}
}

// Worker runs each instance's tasks on a worker pool, one at a time, where they may block.
func Worker() Option { return ofKind(core.Worker) }

// MultiThreadedWorker runs each instance's tasks on a worker pool in parallel, so its state needs locks.
func MultiThreadedWorker() Option { return ofKind(core.MultiThreadedWorker) }

func ofKind(kind core.Kind) Option {
	return func(s *settings) error {
		s.kind = kind
		return nil
	}
}

// Pool gives the deployment a named worker pool, for its blocking calls and, if it is a worker, its tasks.
// All who name a pool share it, and must agree on its size.
func Pool(name string, size int) Option {
	return func(s *settings) error {
		s.pool, s.poolSize = name, size
		if name == "" {
			return errors.New("the pool's name is empty")
		}
		return nil
	}
}

// LoopGroup puts the instances on the one loop that all deployments of that group share.
// They stay there under any placement, so no two of the group's tasks ever run at the same time.
func LoopGroup(name string) Option {
	return func(s *settings) error {
		s.loopGroup = name
		if name == "" {
			return errors.New("the loop group's name is empty")
		}
		return nil
	}
}

// Serial lets no task of an instance begin while one of its handlers, timer calls or posted tasks is unfinished, so
// its state cannot change across a wait. Such a task is unfinished until the blocking calls that it began have returned
// too. The listeners that it adds still run meanwhile, and so do Start and a Spawn that has begun.
//
// A request from such a task to its own instance fails at once. A cycle of requests through it can only time out.
func Serial() Option {
	return func(s *settings) error {
		s.serial = true
		return nil
	}
}

// DrainWait sets how long a stop waits for work that no task awaits: blocking calls, RequestAsync calls and kept
// requests. When none has ended for this long, the rest is cancelled and logged. The default is 500 ms.
// The stop's deadline still applies.
func DrainWait(d time.Duration) Option {
	return func(s *settings) error {
		s.limits.DrainWait = d
		if d <= 0 {
			return fmt.Errorf("the drain wait must be positive, not %v", d)
		}
		return nil
	}
}

// TaskLimit sets how long one of the deployment's tasks may hold its loop or worker before the watchdog reports it.
// The default is that of the runtime, or of the pool. Blocking calls keep their pool's limit.
func TaskLimit(d time.Duration) Option {
	return func(s *settings) error {
		s.limits.Task = d
		if d <= 0 {
			return fmt.Errorf("the task limit must be positive, not %v", d)
		}
		return nil
	}
}

// Config sets what Context.Config decodes. It is encoded as JSON when deploying, so later changes to
// config are not seen. Pass JSON text as a json.RawMessage.
func Config(config any) Option {
	return func(s *settings) (err error) {
		if s.config, err = json.Marshal(config); err != nil {
			return fmt.Errorf("encoding the configuration: %w", err)
		}
		return nil
	}
}

// Supervise sets what follows a panic in an instance. The default is actor.Resume.
func Supervise(policy actor.Policy) Option {
	return func(s *settings) error {
		s.policy = instance.Policy(policy)
		return s.policy.Check()
	}
}

func (s *settings) apply(opts []Option) error {
	// A replacement that is given one kind of placement drops the other kind, which it inherited.
	inherited := *s
	s.kind, s.loopGroup = core.EventLoop, ""
	if err := option.Apply(s, opts); err != nil {
		return err
	}
	switch onPool, inGroup := s.kind != core.EventLoop, s.loopGroup != ""; {
	case onPool && inGroup:
		return fmt.Errorf("a worker runs on no loop, so it cannot be in the loop group %q", s.loopGroup)
	case !onPool && !inGroup:
		s.kind, s.loopGroup = inherited.kind, inherited.loopGroup
	}
	if s.serial && s.kind == core.MultiThreadedWorker {
		return errors.New("a multi-threaded worker runs its tasks in parallel, so it cannot be Serial")
	}
	return nil
}
