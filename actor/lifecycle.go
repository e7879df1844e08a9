package actor

import (
	"errors"
	"fmt"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/stopping"
)

func (i *instanceActor) onStarted() {
	if i.reached(restarting) {
		i.startNextLife()
		i.enter(running)
		return
	}
	life := i.Life()
	err := i.start(life)
	i.mu.Lock()
	i.deployed = true
	i.mu.Unlock()
	i.enter(running)
	if err != nil {
		life.Cancel()
		i.Stop(nil)
		err = fmt.Errorf("the Start of %v failed: %w", life, err)
	}
	i.deployer.Started(err)
}

// chooseInvoker sends tasks through protoactor only where it can see them: in its metrics.
func (i *instanceActor) chooseInvoker(life *core.Context) {
	if i.engine.system.Config.MetricsProvider != nil {
		life.Mailbox().SetInvoker(i.actor)
	}
}

func (i *instanceActor) start(life *core.Context) error {
	i.chooseInvoker(life)
	err := life.Call(func() error {
		if err := life.Err(); err != nil {
			return err
		}
		return i.verticle.Start((*context.Context)(life))
	})
	i.alive = err == nil
	if req := i.currentStop(); req != nil && req.Context.Err() != nil {
		req.Stuck(life, "Start")
	}
	return err
}

func (i *instanceActor) currentStop() *stopping.Request {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.stopRequest
}

func (i *instanceActor) onStopping() {
	req, _ := i.acceptStop(nil) // there is none yet if protoactor was asked directly
	i.enter(draining)
	i.drain(req)

	life := i.Life()
	i.handover.Discard(life)
	life.Withdraw(req, i.hasStop())
	i.enter(ending)
	i.callStop(life, req)
	i.enter(closing)
	i.handover.Discard(life)
	i.user.Release(life.Owner())
	life.Dispose(req)
}

// drain handles what has been accepted. A crash on the way is met with a restart if the policy allows,
// here and not through protoactor, which does not restart an actor that is stopping.
func (i *instanceActor) drain(req *stopping.Request) {
	mayRestart := i.alive || i.restarted // not after a failed first Start
	for {
		switch c := i.crashed(); {
		case c == nil:
			i.Life().Drain(req, i.hasStop())
			if i.crashed() == nil {
				return
			}
		case c.restarts && mayRestart && req.Context.Err() == nil:
			i.disposeCrashed(req)
			mayRestart = i.startNextLife()
		default:
			i.handover.Discard(i.Life())
			i.Life().Drain(req, i.hasStop())
			return
		}
	}
}

func (i *instanceActor) hasStop() bool {
	_, ok := i.verticle.(Stopper)
	return ok && i.alive
}

func (i *instanceActor) callStop(life *core.Context, req *stopping.Request) {
	stopper, ok := i.verticle.(Stopper)
	if !ok || !i.alive || life.Reached(core.Abandon) {
		return
	}
	if err := life.CallInStop(req, "Stop", stopper.Stop); err != nil {
		i.stopErr = fmt.Errorf("the Stop of %v failed: %w", life, err)
	}
}

func (i *instanceActor) onStopped() {
	i.tellAdopted(&protoactor.Stopped{})
	i.Life().Mailbox().SetInvoker(nil) // it drops whatever it is given from now on
	i.gone = true
}

// end runs once protoactor has told the watchers.
func (i *instanceActor) end() {
	i.mu.Lock()
	i.enter(ended)
	c, afterStop := i.crash, i.afterStop
	i.afterStop, i.stopRequest = nil, nil
	i.mu.Unlock()
	for _, fn := range afterStop {
		fn()
	}
	i.verticle = nil
	i.engine.living.Add(-1)

	var cause error
	if c != nil && (i.alive || i.restarted) {
		cause = fmt.Errorf("%v stopped after a failure: %w", i.Life(), c.err)
		life := i.Life()
		i.engine.rt.Failures.Add(stats.Failure{At: time.Now(), DeploymentID: life.Group().ID, Verticle: life.Group().Name,
			Instance: life.Index(), Restarts: int(i.lives.Load()), Text: stats.Headline(fmt.Sprint(c.err))})
		if i.policy.Directive() == instance.Escalate {
			i.deployer.Escalate(cause)
		}
	}
	i.deployer.Ended(cause, i.stopErr)
}

var errEnded = errors.New("the instance has ended")
