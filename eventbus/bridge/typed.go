package bridge

import (
	std "context"
	"encoding/json"
	"io"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/fanout"
)

// A rule is where bodies have their types. The rest of the bridge sees only JSON.

// inbound is a rule for what clients send. Its methods run as tasks of the bridge's owner.
type inbound interface {
	allows(Action) bool
	// send is for a send or a publish.
	send(ctx std.Context, e *envelope) error
	request(ctx std.Context, e *envelope, opts []eventbus.SendOption) (*reply, error)
}

// outbound is a rule for what clients register.
type outbound interface {
	source(owner *vertigo.Context, address string) fanout.Source[frame]
}

// reply is the answer to a client's request.
type reply struct {
	body    json.RawMessage
	headers headers
	next    answerRule // for the client's answer to this, if the handler waits for one
}

type addressRule[Q, R any] struct{}

func (addressRule[Q, R]) allows(action Action) bool { return action == Send }

func (addressRule[Q, R]) send(ctx std.Context, e *envelope) error {
	body, err := decodeBody[Q](e.Body)
	if err != nil {
		return err
	}
	return eventbus.NewAddress[Q, R](e.Address).Send(ctx, body, e.options()...)
}

func (addressRule[Q, R]) request(ctx std.Context, e *envelope, opts []eventbus.SendOption) (*reply, error) {
	body, err := decodeBody[Q](e.Body)
	if err != nil {
		return nil, err
	}
	return replyOf(eventbus.NewAddress[Q, R](e.Address).Converse(ctx, body, opts...))
}

func replyOf[Q, R any](m eventbus.Message[R, Q], err error) (*reply, error) {
	if err != nil {
		return nil, err
	}
	r := &reply{headers: headersOf(m.Headers())}
	if r.body, err = codec.EncodeForClient(m.Body()); err != nil {
		if m.IsRequest() { // or the handler would wait for an answer to what the client never saw
			m.Fail(err)
		}
		return nil, err
	}
	if m.IsRequest() {
		r.next = conversation[Q, R]{m}
	}
	return r, nil
}

// conversation is the rule, good for one use by one socket, for the answer to a reply.
type conversation[Q, R any] struct{ asking eventbus.Message[R, Q] }

func (conversation[Q, R]) allows(action Action) bool { return action == Send }

func (c conversation[Q, R]) send(_ std.Context, e *envelope) error {
	body, err := decodeBody[Q](e.Body)
	if err != nil {
		c.asking.Fail(err)
		return err
	}
	c.asking.Reply(body, e.options()...)
	return nil
}

func (c conversation[Q, R]) request(_ std.Context, e *envelope, opts []eventbus.SendOption) (*reply, error) {
	body, err := decodeBody[Q](e.Body)
	if err != nil {
		c.asking.Fail(err)
		return nil, err
	}
	return replyOf(c.asking.Converse(body, opts...))
}

func (c conversation[Q, R]) abandon(cause error) { c.asking.Fail(cause) }

type topicRule[T any] struct{}

func (topicRule[T]) allows(action Action) bool { return action == Send || action == Publish }

func (topicRule[T]) send(ctx std.Context, e *envelope) error {
	body, err := decodeBody[T](e.Body)
	topic := eventbus.NewTopic[T](e.Address)
	switch {
	case err != nil:
		return err
	case e.Type == Publish:
		return topic.Publish(ctx, body, e.options()...)
	default:
		return topic.Send(ctx, body, e.options()...)
	}
}

func (topicRule[T]) request(std.Context, *envelope, []eventbus.SendOption) (*reply, error) {
	return nil, errOneWay
}

func (topicRule[T]) source(owner *vertigo.Context, address string) fanout.Source[frame] {
	return func(deliver func(frame, bool)) (io.Closer, error) {
		return eventbus.NewTopic[T](address).Consume(owner, func(e eventbus.Event[T]) {
			body, err := codec.EncodeForClient(e.Body())
			if err != nil {
				owner.Logger().Error("an event cannot be sent to browsers", "address", address, "error", err)
				return
			}
			deliver(frameOf(received{Type: "rec", Address: address, Body: body, Headers: headersOf(e.Headers())}), e.IsPublished())
		})
	}
}
