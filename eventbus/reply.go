package eventbus

import "errors"

var errAnswered = errors.New("the message has been answered already")

// answer replies. If the reply asks for an answer in turn, next is that request.
// An error means that the reply does not reach the requester.
func (r *request) answer(body any, opts []SendOption, next *request) error {
	at := r.handler
	var env *envelope
	if chain := at.bus.outbound.List(); len(chain) > 0 || len(opts) > 0 || next != nil {
		if r.race.State.Load()&answered != 0 {
			return errAnswered
		}
		var settings sendSettings
		err := settings.apply(opts)
		if err == nil && len(chain) > 0 {
			settings.headers, err = interceptGuarded(r.requestContext, at.owner, chain,
				Delivery{at.address, Replied, body, settings.headers}, func(exit error) { at.fail(&r.envelope, exit) })
		}
		if err == nil && next != nil {
			settings.headers = settings.headers.continuing(r.headers)
			next.start() // it travels as a reply, which is not queued
			err = next.begin(at.owner.Public(), *at, &settings)
		}
		if err != nil {
			at.fail(&r.envelope, err)
			return err
		}
		env = &envelope{headers: settings.headers}
		if next != nil {
			env = &next.envelope
		}
	}
	return r.settle(body, env, next)
}

// settle ends the request with a reply, if that is still wanted.
func (r *request) settle(body any, env *envelope, next *request) error {
	at := &r.requester
	state := r.race.State.Or(ended | answered)
	switch {
	case state&answered != 0:
		return errAnswered
	case state&ended != 0:
		r.release()
		why := errRequesterGone
		if state&expired != 0 {
			why = ErrTimeout
		}
		if next == nil { // Converse tells its caller
			at.bus.lateReply(at.address, body, why)
		}
		return why
	}
	r.reply, r.replyEnv = body, env
	if next != nil {
		answerer := r.requester
		next.handler = &answerer
		if !r.conversing {
			next.fail(&Error{Address: at.address, Delivered: true, Err: errNotAsked})
		}
	}
	r.conclude()
	return nil
}

// converse answers asked with a reply that is itself the request next.
func (at *endpoint) converse(asked, next *request, body any, opts []SendOption) error {
	if asked == nil {
		return errNotAsked
	}
	err := asked.answer(body, opts, next)
	if err != nil {
		next.timeout.Clear()
	}
	return err
}

// rejectReply fails a request whose reply has arrived but cannot be used. Only the requester calls it.
func (r *request) rejectReply(cause error) {
	r.err = &Error{Address: r.requester.address, Delivered: true, Err: cause}
	if next := r.replyEnv.asking(); next != nil {
		next.refuse(cause)
	}
}

// messageOf returns the reply to r as a message that can be answered in turn.
func messageOf[Q, R any](r *request) (Message[Q, R], error) {
	body, err := replyOf[Q](r)
	if err != nil {
		return Message[Q, R]{}, err
	}
	if next := r.replyEnv.asking(); next != nil {
		next.handlerReturned(true)
	}
	at := r.requester // a copy, so that a long conversation does not keep its past
	return Message[Q, R]{Event[Q]{body, r.replyEnv, &at}}, nil
}
