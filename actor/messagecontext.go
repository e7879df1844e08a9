package actor

import (
	"sync/atomic"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo/internal/executor"
)

// messageContext is the protoactor.Context of one message. protoactor's own has room for one message, which the next
// task replaces while this one waits. So every method that reads the message, its sender or its header is replaced
// here, and so are those of the receive timeout.
type messageContext struct {
	protoactor.Context
	instance *instanceActor
	actor    Receiver
	message  any
	sender   *protoactor.PID
	header   protoactor.ReadonlyMessageHeader
	stashed  atomic.Bool
}

func (i *instanceActor) newContext(message any) *messageContext {
	return &messageContext{Context: i.actor, instance: i, actor: i.receiver(), message: message}
}

func (c *messageContext) Actor() protoactor.Actor                         { return c.actor }
func (c *messageContext) Message() any                                    { return c.message }
func (c *messageContext) Sender() *protoactor.PID                         { return c.sender }
func (c *messageContext) MessageHeader() protoactor.ReadonlyMessageHeader { return c.header }

func (c *messageContext) Forward(to *protoactor.PID) {
	message := c.envelope()
	if _, lifecycle := message.(*protoactor.Started); lifecycle { // protoactor refuses it too
		c.Logger().Error("Started cannot be forwarded", "to", to)
		return
	}
	c.Send(to, message)
}

func (c *messageContext) Respond(response any) {
	if c.sender == nil {
		c.ActorSystem().DeadLetter.SendUserMessage(nil, response)
		return
	}
	c.Send(c.sender, response)
}

// Receive handles another message within this task. Whatever its type, that is no lifecycle event.
func (c *messageContext) Receive(envelope *protoactor.MessageEnvelope) {
	if _, poison := envelope.Message.(*protoactor.PoisonPill); poison {
		c.Stop(c.Self())
		return
	}
	inner := &messageContext{Context: c.Context, instance: c.instance, actor: c.actor}
	inner.header, inner.message, inner.sender = protoactor.UnwrapEnvelope(envelope)
	inner.deliver()
}

// continuation is the task that ReenterAfter queues.
type continuation struct {
	of   *messageContext
	call func()
}

// ReenterAfter puts fn in line with the messages. protoactor would run it among the lifecycle's tasks, where a wait
// holds up every restart and stop.
func (c *messageContext) ReenterAfter(f *protoactor.Future, fn func(result any, err error)) {
	c.Context.ReenterAfter(f, func(result any, err error) {
		c.instance.user.Send(&continuation{c, func() { fn(result, err) }}, notice{})
	})
}

// run calls fn as the body of this message's task. If that panics, a stashed message has not failed.
func (c *messageContext) run(fn func()) {
	defer func() {
		if c.stashed.Load() {
			executor.Current().SetCurrentMessage(c.envelope(), stashed{})
		}
	}()
	fn()
}

// envelope returns the message in the form in which it came.
func (c *messageContext) envelope() any {
	if c.header == nil { // only a bare message has none at all
		return c.message
	}
	envelope := &protoactor.MessageEnvelope{Message: c.message, Sender: c.sender}
	for _, key := range c.header.Keys() {
		envelope.SetHeader(key, c.header.Get(key))
	}
	return envelope
}
