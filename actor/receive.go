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
// vertigo.Current gives its context. Its Receive runs as a task, and so on an event loop must not block:
// deploy one that waits on protoactor's futures as a worker.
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
	a.actor.Receive(&messageContext{Context: a.instance.actor, actor: a.actor, message: message})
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

func (i *instanceActor) receive(ctx protoactor.Context) {
	captured := &messageContext{ctx, i.receiver(), ctx.Message(), ctx.Sender(), ctx.MessageHeader()}
	if captured.actor != nil {
		captured.actor.Receive(captured)
		return
	}
	switch captured.message.(type) {
	case protoactor.AutoRespond, *protoactor.Terminated: // protoactor answers the one, and the other is no loss
	default:
		i.deadLetter(captured.envelope(), errNotReceiver)
	}
}

// messageContext keeps one message's details, which protoactor's context forgets when the next task runs.
type messageContext struct {
	protoactor.Context
	actor   Receiver
	message any
	sender  *protoactor.PID
	header  protoactor.ReadonlyMessageHeader
}

func (c *messageContext) Actor() protoactor.Actor                         { return c.actor }
func (c *messageContext) Message() any                                    { return c.message }
func (c *messageContext) Sender() *protoactor.PID                         { return c.sender }
func (c *messageContext) MessageHeader() protoactor.ReadonlyMessageHeader { return c.header }
func (c *messageContext) Forward(to *protoactor.PID)                      { c.Send(to, c.envelope()) }

func (c *messageContext) Respond(response any) {
	if c.sender == nil {
		c.ActorSystem().DeadLetter.SendUserMessage(nil, response)
		return
	}
	c.Send(c.sender, response)
}

func (c *messageContext) envelope() *protoactor.MessageEnvelope {
	envelope := &protoactor.MessageEnvelope{Message: c.message, Sender: c.sender}
	if c.header != nil {
		for _, key := range c.header.Keys() {
			envelope.SetHeader(key, c.header.Get(key))
		}
	}
	return envelope
}
