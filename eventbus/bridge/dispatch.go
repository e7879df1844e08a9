package bridge

import (
	std "context"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// The reader handles envelopes one at a time, and what goes to the bus is a task of the owner. Tasks begin in order, so
// a client's sends and requests reach the bus in the order that it made them.

var (
	errOneWay   = errors.New("the address takes no requests")
	errStopping = errors.New("the server is stopping")
	errTooMany  = errors.New("too many requests are open")
)

func (s *socket) handle(text []byte) {
	e, refusal := decodeEnvelope(text)
	switch {
	case e == nil:
		s.refuse(refusal)
	case e.Type == ping:
		s.pinged.Store(true)
	case e.Type == unregister:
		s.unregister(e.Address)
	default:
		s.handling.Store(true)
		defer s.handling.Store(false)
		if e.Type == Register {
			s.register(e.Address)
		} else {
			s.forward(e)
		}
	}
}

func (s *socket) register(address string) {
	rule, ok := s.outbound.find(address)
	switch {
	case !ok:
		s.refuse(accessDenied)
	case s.registered[address] != nil:
		s.refuse(alreadyRegistered)
	case len(s.registered) >= s.maxRegistrations:
		s.refuse(maxHandlersReached)
	case s.authorized(Register, address):
		cancel, err := s.hub.Subscribe(s.ctx, address, rule.source(s.context(), address), s.push)
		if err == nil {
			s.registered[address] = cancel
			return
		}
		s.refuse(registrationFailure)
		if errors.Is(err, eventbus.ErrType) {
			s.owner.Logger().Error("a rule of the bridge has the wrong type", "error", err)
		}
	}
}

func (s *socket) unregister(address string) {
	if _, ok := s.outbound.find(address); !ok {
		s.refuse(accessDenied)
	} else if cancel := s.registered[address]; cancel != nil {
		delete(s.registered, address)
		cancel()
	}
}

// authorized tells the client if it is not.
func (s *socket) authorized(action Action, address string) bool {
	if s.authorize == nil {
		return true
	}
	ctx, cancel := std.WithTimeout(s.ctx, s.replyTimeout)
	defer cancel()
	var verdict error
	switch failure := s.inTask(func() { verdict = s.authorize(s.request.WithContext(ctx), action, address) }); {
	case failure != nil:
		s.refuse(authError)
	case verdict != nil:
		s.refuse(accessDenied)
	default:
		return true
	}
	return false
}

// inTask runs fn as a task of the owner, and waits for it. It fails if fn has not returned, or may not have.
func (s *socket) inTask(fn func()) error {
	ended := make(chan error, 1)
	s.post(fn, func(failure error) { ended <- failure })
	select {
	case failure := <-ended:
		return failure
	case <-s.owner.Done():
		return errStopping
	}
}

// post runs fn as a task of the owner, and then done. A panic is reported but restarts nothing, since it may be in code
// that decodes a body, and a restart would close every client's socket.
func (s *socket) post(fn func(), done func(failure error)) {
	s.owner.Enqueue(func() {
		if s.owner.Reached(core.Cancel) {
			done(errStopping)
			return
		}
		core.Guard(fn, func(panicked error) {
			defer done(panicked)
			if panicked != nil {
				s.owner.ReportHarmless(panicked)
			}
		})
	})
}

// forward passes on a send, a publish or a request.
func (s *socket) forward(e *envelope) {
	isRequest := e.Type == Send && e.ReplyAddress != ""
	rule, isAnswer := s.takeConversation(e)
	if !isAnswer {
		if rule, _ = s.inbound.find(e.Address); rule == nil || !rule.allows(e.Type) {
			s.refuse(accessDenied)
			return
		}
		if !s.authorized(e.Type, e.Address) {
			return
		}
	}
	err := s.begin(isRequest, isAnswer)
	switch {
	case err == nil && isRequest:
		s.ask(rule, e)
	case err == nil:
		defer s.working.Done()
		s.tell(rule, e)
	case isRequest:
		s.push(s.failure(e, err))
	default:
		s.push(frameOf(refused{Type: "err", Body: notDelivered, Message: err.Error()}))
	}
}

// begin counts a piece of work for a drain to wait for. The answer to a reply is old work, and has its place already.
func (s *socket) begin(isRequest, isAnswer bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case isAnswer:
		if !isRequest {
			s.requests--
		}
		return nil
	case s.draining || s.closing != nil:
		return errStopping
	case isRequest && s.requests >= s.maxRequests:
		return errTooMany
	case isRequest:
		s.requests++
	}
	s.working.Add(1)
	return nil
}

func (s *socket) tell(rule inbound, e *envelope) {
	var err error
	failure := s.inTask(func() { err = rule.send(s.owner.Public(), e) })
	if failure == nil {
		failure = err
	} else {
		abandonIfAnswer(rule, failure)
	}
	if errors.Is(failure, errBody) {
		s.push(frameOf(refused{Type: "err", Body: invalidBody, Message: failure.Error()}))
	} else if failure != nil {
		_, message := s.explain(e, failure)
		s.push(frameOf(refused{Type: "err", Body: notDelivered, Message: message}))
	}
}

// ask does not wait for the reply.
func (s *socket) ask(rule inbound, e *envelope) {
	ctx, cancel := std.WithCancel(s.owner.Public()) // not the socket's, which would put every request in the trace of its upgrade
	detach := std.AfterFunc(s.ctx, cancel)
	var r *reply
	var err error
	s.post(func() {
		executor.Current().LeaveSerial() // the handler may be the owner's own
		r, err = rule.request(ctx, e, append(e.options(), eventbus.Timeout(s.replyTimeout)))
	}, func(failure error) {
		defer cancel()
		detach()
		if failure == nil {
			failure = err
		} else {
			abandonIfAnswer(rule, failure)
		}
		if failure != nil {
			s.settle(s.failure(e, failure))
			return
		}
		out := received{Type: "rec", Address: e.ReplyAddress, Body: r.body, Headers: r.headers}
		if r.next == nil {
			s.settle(frameOf(out))
			return
		}
		out.ReplyAddress = s.awaitAnswer(r.next)
		s.push(frameOf(out))
	})
}

// settle frees a request's place before the client can know that it has ended, and lets a drain go on only after.
func (s *socket) settle(last frame) {
	s.mu.Lock()
	s.requests--
	s.mu.Unlock()
	s.push(last)
	s.working.Done()
}

func (s *socket) failure(e *envelope, err error) frame {
	f := failed{Type: "err", Address: e.ReplyAddress, FailureCode: -1}
	if own, _ := errors.AsType[*eventbus.Failure](err); own != nil {
		f.FailureType, f.FailureCode, f.Message = "RECIPIENT_FAILURE", own.Code, own.Message
	} else {
		f.FailureType, f.Message = s.explain(e, err)
	}
	return frameOf(f)
}

// explain returns what a client may know of an error. A handler's own text may be a secret, so it goes to the log.
func (s *socket) explain(e *envelope, err error) (failureType, message string) {
	onBus, _ := errors.AsType[*eventbus.Error](err)
	switch delivered := onBus != nil && onBus.Delivered; {
	case errors.Is(err, eventbus.ErrNoHandlers) && !delivered:
		return "NO_HANDLERS", "No handlers for address " + e.Address
	case errors.Is(err, eventbus.ErrTimeout):
		return "TIMEOUT", fmt.Sprintf("Timed out after waiting %d(ms) for a reply. address: %s, repliedAddress: %s",
			s.replyTimeout.Milliseconds(), e.ReplyAddress, e.Address)
	case errors.Is(err, eventbus.ErrFull) && !delivered:
		return "ERROR", "the address is overloaded"
	case onBus == nil && (errors.Is(err, errBody) || errors.Is(err, errOneWay) || errors.Is(err, errStopping) || errors.Is(err, errTooMany)):
		return "ERROR", err.Error()
	}
	if s.ctx.Err() == nil {
		s.owner.Logger().Warn("a browser's message failed", "address", e.Address, "error", err)
	}
	return "ERROR", "the server could not handle the message"
}
