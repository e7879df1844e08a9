package ha

import (
	"encoding/json"
	"time"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// record is a failover record at one revision.
type record struct {
	*wirev1.FailoverRecord
	key      string
	revision uint64
}

// neverStarted reports whether a Start has been tried and none has yet succeeded.
func (r record) neverStarted() bool {
	return r.GetStarting() != "" && (r.GetHolder() == "" || r.GetHolder() == r.GetStarting())
}

// request returns the replacement that is asked of the holder, or of the next if there is none.
func (r record) request() *wirev1.Replacement {
	if request := r.GetReplacement(); request.GetHolder() == r.GetHolder() {
		return request
	}
	return nil
}

func describe(name string, o instance.Settings) *wirev1.Deployment {
	maxRestarts, within := o.Policy.Limit()
	return &wirev1.Deployment{
		Name: []byte(name), Instances: uint32(o.Instances), Kind: wirev1.Deployment_Kind(o.Kind),
		LoopGroup: []byte(o.LoopGroup), Pool: []byte(o.Pool), PoolSize: uint64(max(0, o.PoolSize)), Config: o.Config,
		TaskLimitNanos: int64(o.Limits.Task), Serial: o.Serial, DrainWaitNanos: int64(o.Limits.DrainWait),
		Supervision: &wirev1.Supervision{
			Directive:   wirev1.Supervision_Directive(o.Policy.Directive()),
			MaxRestarts: uint64(maxRestarts), WithinNanos: int64(within),
		},
	}
}

func optionsOf(d *wirev1.Deployment) []deploy.Option {
	s := d.GetSupervision()
	opts := []deploy.Option{deploy.Instances(int(d.GetInstances())), deploy.Supervise(map[wirev1.Supervision_Directive]actor.Policy{
		wirev1.Supervision_DIRECTIVE_RESTART:  actor.Restart(int(s.GetMaxRestarts()), time.Duration(s.GetWithinNanos())),
		wirev1.Supervision_DIRECTIVE_STOP:     actor.Stop(),
		wirev1.Supervision_DIRECTIVE_ESCALATE: actor.Escalate(),
	}[s.GetDirective()])}
	with := func(given bool, opt deploy.Option) {
		if given {
			opts = append(opts, opt)
		}
	}
	with(d.GetKind() == wirev1.Deployment_KIND_WORKER, deploy.Worker())
	with(d.GetKind() == wirev1.Deployment_KIND_MULTI_THREADED_WORKER, deploy.MultiThreadedWorker())
	with(len(d.GetLoopGroup()) > 0, deploy.LoopGroup(string(d.GetLoopGroup())))
	with(len(d.GetPool()) > 0, deploy.Pool(string(d.GetPool()), int(d.GetPoolSize())))
	with(len(d.GetConfig()) > 0, deploy.Config(json.RawMessage(d.GetConfig())))
	with(d.GetTaskLimitNanos() > 0, deploy.TaskLimit(time.Duration(d.GetTaskLimitNanos())))
	with(d.GetSerial(), deploy.Serial())
	with(d.GetDrainWaitNanos() > 0, deploy.DrainWait(time.Duration(d.GetDrainWaitNanos())))
	return opts
}
