package actor

import (
	std "context"
	"sync"
	"sync/atomic"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/stopping"
)

// stage is what an instance is doing. Only its lifecycle task changes it.
type stage uint32

const (
	starting stage = iota
	running
	restarting
	draining
	ending
	closing
	ended
)

// instanceActor is a verticle's actor, through all its lives.
//
// protoactor's lifecycle messages arrive as tasks on the system port, one at a time even when one waits.
// Those tasks start, restart and stop the verticle, and run its code with Context.Call so that nothing
// it does can unwind them.
type instanceActor struct {
	engine   *engine
	deployer instance.Deployer
	policy   instance.Policy
	life     atomic.Pointer[core.Context] // written under mu
	stage    atomic.Uint32
	lives    atomic.Int32 // after the first
	handover core.Handover
	actor    engineContext // set before the first task
	mailbox

	// Lifecycle tasks own these; other tasks of the mailbox may read them.
	verticle  Verticle
	alive     bool // this life's Start has succeeded
	restarted bool // this life is not the first
	gone      bool // protoactor has stopped the actor
	stopErr   error

	mu          sync.Mutex
	deployed    bool   // the first Start has ended
	crash       *crash // of the current life
	history     history
	backOff     *executor.Signal
	disposal    *stopping.Request // of a crashed life, while it is being disposed of
	stopRequest *stopping.Request
	afterStop   []func()
}

// engineContext is protoactor's own context for the actor, which is also its invoker.
type engineContext interface {
	protoactor.Context
	protoactor.MessageInvoker
}

func newInstance(rt *core.Runtime, group *core.Group, spec instance.Spec) instance.Instance {
	i := &instanceActor{
		engine:   engineService.Of(rt),
		deployer: spec.Deployer,
		policy:   spec.Policy,
		verticle: spec.Verticle,
	}
	life := rt.NewContext(group, spec.Index, i)
	i.life.Store(life)
	life.OpenPort(&i.system, (*systemHandler)(i), executor.Control)
	life.OpenPort(&i.user, (*userHandler)(i), executor.Direct|executor.Message)
	return i
}

func (i *instanceActor) Spawn() { i.engine.spawn(i) }

func (i *instanceActor) Life() *core.Context      { return i.life.Load() }
func (i *instanceActor) Handover() *core.Handover { return &i.handover }
func (i *instanceActor) Resumes() bool            { return i.policy.Directive() == instance.Resume }

func (i *instanceActor) enter(s stage)        { i.stage.Store(uint32(s)) }
func (i *instanceActor) reached(s stage) bool { return stage(i.stage.Load()) >= s }

func (i *instanceActor) Doing() string {
	return [...]string{"Start", "a task", "a restart", "a task", "Stop", "a task or close hook", ""}[i.stage.Load()]
}

func (i *instanceActor) Status() stats.Status {
	name := [...]string{"starting", "running", "restarting", "draining", "stopping", "closing", "ended"}[i.stage.Load()]
	return stats.Status{Stage: name, Restarts: int(i.lives.Load()), Queued: int(i.userCount.Load())}
}

func (i *instanceActor) AbortStart() {
	i.mu.Lock()
	unfinished := !i.deployed
	i.mu.Unlock()
	if unfinished {
		i.Life().Cancel()
	}
}

func (i *instanceActor) Stop(req *stopping.Request) {
	if _, first := i.acceptStop(req); first {
		i.engine.parent.Stop(i.actor.Self())
	}
}

// acceptStop makes req, or one of the instance's own, the one that it stops under. If there is one
// already, it holds that request to the new deadline as well.
func (i *instanceActor) acceptStop(req *stopping.Request) (inForce *stopping.Request, first bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.reached(ended) {
		return nil, false
	}
	if i.stopRequest != nil {
		if req != nil {
			unbind := i.stopRequest.AlsoBoundBy(req)
			i.afterStop = append(i.afterStop, func() { unbind() })
		}
		return i.stopRequest, false
	}
	own := req == nil
	if own {
		req = stopping.NewRequest(std.Background())
	}
	// From outside the mailbox, which the stuck task may be blocking.
	unwatch := i.engine.rt.AfterDone(req.Context, func() { i.Life().Cancel() })
	i.stopRequest, i.afterStop = req, append(i.afterStop, func() {
		unwatch()
		if own {
			if err := req.Err(); err != nil {
				i.Life().Logger().Error("an instance did not stop cleanly", "error", err)
			}
			req.Release()
		}
	})
	if i.backOff != nil {
		i.backOff.Fire()
	}
	if i.disposal != nil {
		i.disposal.AlsoBoundBy(req) // it ends before the instance does, so there is nothing to undo
	}
	return req, true
}
