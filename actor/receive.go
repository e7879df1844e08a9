package actor

import (
	std "context"
	"errors"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
)

// Adopt makes a verticle of an existing protoactor actor, to be deployed onto a loop or a pool. It gets
// Started, Restarting, Stopping and Stopped as usual. The deployment's policy supervises it, and
// vertigo.Current gives its context. Its Receive runs as a task.
func Adopt(a protoactor.Actor) Verticle {
	if a == nil {
		return instance.Invalid{Err: errors.New("the adopted actor is nil")}
	}
	return &adopted{actor: a}
}

type adopted struct {
	actor    protoactor.Actor
	instance *instanceActor
}

func (a *adopted) Start(ctx *context.Context) error {
	a.instance = (*core.Context)(ctx).Supervisor().(*instanceActor)
	a.tell(&protoactor.Started{})
	return nil
}

func (a *adopted) Stop(std.Context) error {
	a.tell(&protoactor.Stopping{})
	return nil
}

func (a *adopted) tell(message any) {
	a.actor.Receive(a.instance.newContext(message))
}

// tellAdopted passes on a lifecycle message that has no counterpart in a verticle.
func (i *instanceActor) tellAdopted(message any) {
	if a, ok := i.verticle.(*adopted); ok && i.alive {
		_ = i.Life().Call(func() error { // Call reports a panic, and there is no other error
			a.tell(message)
			return nil
		})
	}
}

// receiver returns whatever takes the messages to the PID, or nil.
func (i *instanceActor) receiver() Receiver {
	if a, ok := i.verticle.(*adopted); ok {
		return a.actor
	}
	r, _ := i.verticle.(Receiver)
	return r
}

// receive takes the message that protoactor's context has now, before another task replaces it.
func (i *instanceActor) receive(ctx protoactor.Context) {
	message := ctx.Message()
	if hidden, ok := message.(autoResponding); ok {
		message = hidden.message
	}
	c := i.newContext(message)
	c.sender, c.header = ctx.Sender(), ctx.MessageHeader()
	if _, ignored := message.(protoactor.NotInfluenceReceiveTimeout); !ignored {
		defer i.resumeTimeout(i.pauseTimeout())
	}
	c.run(c.deliver)
}

// deliver gives the message to Receive, and answers it if it answers itself.
func (c *messageContext) deliver() {
	auto, answers := c.message.(protoactor.AutoRespond)
	if c.actor != nil {
		c.actor.Receive(c)
	} else if _, noLoss := c.message.(*protoactor.Terminated); !answers && !noLoss {
		c.instance.deadLetter(c.envelope(), errNotReceiver)
	}
	if answers {
		c.Respond(auto.GetAutoResponse(c))
	}
}
