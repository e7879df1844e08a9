// Package eventbus routes addressed messages between verticles.
//
// An [Address] names a destination and fixes the types of its messages and replies; a [Topic] is its
// one-way form. Send reaches one consumer, in rotation; Publish reaches all; Request waits for a reply.
//
// Within a node nothing is lost silently: a message is handled, refused to its sender with an [*Error],
// or counted as a [DeadLetter]. Bodies pass by reference, so a sender must leave alone what it has sent.
package eventbus

import (
	std "context"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/internal/executor"
)

// Address is a destination for messages of type Q that are answered with R. It is a plain value, usable
// with any runtime. Address[any, any] is the untyped form, which meets any other on the same name.
//
// The methods that take a standard context need one that derives from a *vertigo.Context or from
// Runtime.Bind. All may be called from any goroutine.
type Address[Q, R any] struct {
	to target
}

// NewAddress returns the address with that name: any text of 1 to 4,096 bytes, matched exactly.
func NewAddress[Q, R any](name string) Address[Q, R] {
	return Address[Q, R]{newTarget(name, types{typeOf[Q](), typeOf[R]()})}
}

// Name returns the address's name.
func (a Address[Q, R]) Name() string { return a.to.name }

// Send gives body to one consumer, passing over those that are full. It never waits.
func (a Address[Q, R]) Send(ctx std.Context, body Q, opts ...SendOption) error {
	return a.to.send(ctx, body, opts)
}

// SendWait is Send, but when every consumer is full it waits its turn for room, up to the timeout.
func (a Address[Q, R]) SendWait(ctx std.Context, body Q, opts ...SendOption) error {
	return a.to.sendWait(ctx, body, opts)
}

// Publish gives body to every consumer; having none is no error. Of a [Group] it reaches one.
// For each consumer, group or other node that is full it makes a dead letter, and then returns ErrFull.
func (a Address[Q, R]) Publish(ctx std.Context, body Q, opts ...SendOption) error {
	return a.to.publish(ctx, body, opts)
}

// Request sends body and waits for the reply, until the timeout or the end of ctx.
// In a task it suspends only that task; anywhere else it blocks the goroutine.
func (a Address[Q, R]) Request(ctx std.Context, body Q, opts ...SendOption) (R, error) {
	r := newRequest()
	if err := a.to.ask(ctx, r, body, opts); err != nil {
		executor.ConsumeBudget()
		var none R
		return none, err
	}
	if r.await(ctx) {
		defer r.recycle()
	}
	return replyOf[R](r)
}

// RequestAsync is Request without the wait. The future belongs to the context that ctx derives from.
func (a Address[Q, R]) RequestAsync(ctx std.Context, body Q, opts ...SendOption) *future.Future[R] {
	promise := future.NewPromise[R](context.FromContext(ctx))
	r := newRequest()
	r.then = func() {
		if reply, err := replyOf[R](r); err != nil {
			promise.Fail(err)
		} else {
			promise.Complete(reply)
		}
	}
	if err := a.to.ask(ctx, r, body, opts); err != nil {
		promise.Fail(err)
	}
	return promise.Future()
}

// Converse is Request, but returns the reply as a message, which has headers and may ask for an answer in turn.
func (a Address[Q, R]) Converse(ctx std.Context, body Q, opts ...SendOption) (Message[R, Q], error) {
	r := newRequest()
	r.conversing = true
	if err := a.to.ask(ctx, r, body, opts); err != nil {
		executor.ConsumeBudget()
		return Message[R, Q]{}, err
	}
	r.await(ctx)
	return messageOf[R, Q](r)
}

// Consume registers handler, which runs as a task of ctx for each message, until the consumer is closed
// or the instance ends. The handler may wait. If it blocks, the instance's other tasks wait for it.
// In a cluster, Consume waits until the other nodes can reach the consumer, but for under 1 s for one that is frozen.
func (a Address[Q, R]) Consume(ctx *context.Context, handler func(Message[Q, R]), opts ...ConsumeOption) (*Consumer, error) {
	c := &Consumer{}
	if handler != nil {
		c.handler = messageHandler[Q, R](handler)
	}
	return c.register(ctx, a.to, opts)
}

// Handle is Consume for a handler whose result is the reply. Its context is that of Message.Context.
// If the message was not a request, the reply is dropped, and the handler's error, if any, is logged.
func (a Address[Q, R]) Handle(ctx *context.Context, handler func(std.Context, Q) (R, error), opts ...ConsumeOption) (*Consumer, error) {
	c := &Consumer{returnsReply: true}
	if handler != nil {
		c.handler = replyingHandler[Q, R](handler)
	}
	return c.register(ctx, a.to, opts)
}

// Topic is an Address whose messages are never answered.
type Topic[T any] struct {
	to target
}

// NewTopic returns the topic with that name. Topics and addresses share one set of names.
func NewTopic[T any](name string) Topic[T] {
	return Topic[T]{newTarget(name, types{body: typeOf[T]()})}
}

// Name returns the topic's name.
func (t Topic[T]) Name() string { return t.to.name }

// Send is as [Address.Send].
func (t Topic[T]) Send(ctx std.Context, body T, opts ...SendOption) error {
	return t.to.send(ctx, body, opts)
}

// SendWait is as [Address.SendWait].
func (t Topic[T]) SendWait(ctx std.Context, body T, opts ...SendOption) error {
	return t.to.sendWait(ctx, body, opts)
}

// Publish is as [Address.Publish].
func (t Topic[T]) Publish(ctx std.Context, body T, opts ...SendOption) error {
	return t.to.publish(ctx, body, opts)
}

// Consume is as [Address.Consume]. Requests pass over a topic's consumers.
func (t Topic[T]) Consume(ctx *context.Context, handler func(Event[T]), opts ...ConsumeOption) (*Consumer, error) {
	c := &Consumer{}
	if handler != nil {
		c.handler = eventHandler[T](handler)
	}
	return c.register(ctx, t.to, opts)
}
