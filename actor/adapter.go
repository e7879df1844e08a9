package actor

import (
	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// actorAdapter is every instance's protoactor.Actor. It runs in that instance's tasks, and so needs no state.
type actorAdapter struct{}

func currentInstance() *instanceActor { return core.Current().Supervisor().(*instanceActor) }

func (*actorAdapter) Receive(ctx protoactor.Context) {
	message := ctx.Message()
	if task, ok := message.(*executor.Task); ok {
		task.Run()
		return
	}
	i := currentInstance()
	if i.fromUser { // whatever its type, a user's message is no lifecycle event
		i.fromUser = false
		i.receive(ctx)
		return
	}
	switch message := message.(type) {
	case *protoactor.Started:
		i.onStarted()
	case *protoactor.Restarting:
		i.onRestarting()
	case *protoactor.Stopping:
		i.onStopping()
	case *protoactor.Stopped:
		i.onStopped()
		i.discardStash()
	case *protoactor.Terminated:
		i.user.Send(message, notice{}) // in line with the other messages, where Receive may wait
	}
}

// HandleFailure supervises the stock actors that the verticle spawns through its protoactor context.
func (*actorAdapter) HandleFailure(system *protoactor.ActorSystem, supervisor protoactor.Supervisor,
	child *protoactor.PID, stats *protoactor.RestartStatistics, reason, message any,
) {
	i := currentInstance()
	strategy, ok := i.receiver().(protoactor.SupervisorStrategy)
	if !ok {
		strategy = protoactor.DefaultSupervisorStrategy()
	}
	strategy.HandleFailure(system, escalating{supervisor, i}, child, stats, reason, message)
}

// dispatcherAdapter is the scheduler as a protoactor.Dispatcher: work goes to the caller's loop or pool.
type dispatcherAdapter struct{ rt *core.Runtime }

func (d dispatcherAdapter) Schedule(fn func()) { d.rt.Here().Enqueue(fn) }
func (d dispatcherAdapter) Throughput() int    { return d.rt.Here().SliceSize() }
