package actor

import (
	"errors"
	"fmt"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/core"
)

func (i *instance) onStarted() {
	if i.reached(restarting) {
		i.revive()
		i.enter(running)
		return
	}
	life := i.Life()
	life.Mailbox().SetInvoker(i.actor)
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
	i.keeper.Started(err)
}

func (i *instance) start(life *core.Context) error {
	err := life.Call(func() error {
		if err := life.Err(); err != nil {
			return err
		}
		return i.verticle.Start((*context.Context)(life))
	})
	i.alive = err == nil
	if order := i.stopOrder(); order != nil && order.Context.Err() != nil {
		order.Stuck(life, "Start")
	}
	return err
}

func (i *instance) stopOrder() *core.Order {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.order
}

func (i *instance) onStopping() {
	order, _ := i.takeOrder(nil) // there is none yet if protoactor was asked directly
	i.enter(draining)
	i.drain(order)

	life := i.Life()
	i.estate.Forfeit(life)
	life.Withdraw(order)
	i.enter(stopping)
	i.callStop(life, order)
	i.enter(closing)
	i.estate.Forfeit(life)
	i.user.Release(life)
	life.Dispose(order)
}

// drain handles what has been accepted. A crash on the way is met with a restart if the policy allows,
// here and not through protoactor, which does not restart an actor that is stopping.
func (i *instance) drain(order *core.Order) {
	mayRestart := i.alive || i.revived // not after a failed first Start
	for {
		switch c := i.crashed(); {
		case c == nil:
			if i.Life().Drain(order); i.crashed() == nil {
				return
			}
		case c.restarts && mayRestart && order.Context.Err() == nil:
			i.bury(order)
			mayRestart = i.revive()
		default:
			i.estate.Forfeit(i.Life())
			i.Life().Drain(order)
			return
		}
	}
}

func (i *instance) callStop(life *core.Context, order *core.Order) {
	stopper, ok := i.verticle.(Stopper)
	if !ok || !i.alive || life.Reached(core.Abandon) {
		return
	}
	ctx, inTime := life.Detached(order.Context), order.Context.Err() == nil
	if err := life.CallWithin(ctx, func() error { return stopper.Stop(ctx) }); err != nil {
		i.stopErr = fmt.Errorf("the Stop of %v failed: %w", life, err)
	}
	if inTime && order.Context.Err() != nil {
		order.Stuck(life, "Stop")
	}
}

func (i *instance) onStopped() {
	i.tellAdopted(&protoactor.Stopped{})
	i.Life().Mailbox().SetInvoker(nil) // it drops whatever it is given from now on
	i.gone = true
}

// end runs once protoactor has told the watchers.
func (i *instance) end() {
	i.mu.Lock()
	i.enter(ended)
	c, afterStop := i.crash, i.afterStop
	i.afterStop, i.order = nil, nil
	i.mu.Unlock()
	for _, fn := range afterStop {
		fn()
	}
	i.verticle = nil
	i.engine.living.Add(-1)

	var cause error
	if c != nil && (i.alive || i.revived) {
		cause = fmt.Errorf("%v stopped after a failure: %w", i.Life(), c.err)
		if i.policy.directive == escalate {
			i.keeper.Escalate(cause)
		}
	}
	i.keeper.Ended(cause, i.stopErr)
}

var errEnded = errors.New("the instance has ended")
