package eventbus

import std "context"

// handler is a user's function where code is not generic. Each kind is that function itself, with no closure
// around it to allocate or to fetch from memory.
type handler interface {
	deliver(at *endpoint, body any, env *envelope) (reply any, err error)
}

type (
	eventHandler[T any]       func(Event[T])
	messageHandler[Q, R any]  func(Message[Q, R])
	replyingHandler[Q, R any] func(std.Context, Q) (R, error)
)

func (h eventHandler[T]) deliver(at *endpoint, body any, env *envelope) (any, error) {
	v, _ := body.(T) // it fails only for a nil interface
	h(Event[T]{v, env, at})
	return nil, nil
}

func (h messageHandler[Q, R]) deliver(at *endpoint, body any, env *envelope) (any, error) {
	q, _ := body.(Q)
	h(Message[Q, R]{Event[Q]{q, env, at}})
	return nil, nil
}

func (h replyingHandler[Q, R]) deliver(at *endpoint, body any, env *envelope) (any, error) {
	q, _ := body.(Q)
	reply, err := h(at.contextFor(env), q)
	if err != nil || env.asking() == nil {
		return nil, err
	}
	return reply, nil
}
