package eventbus

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/transport"
)

// Receive routes a packet from another node. A request becomes a local one, whose outcome is sent back.
func (s *remoteSide) Receive(node string, p *transport.Packet) bool {
	to := newTarget(p.Address, types{})
	switch {
	case p.ID != 0 && (p.Timeout <= 0 || p.Kind == transport.PublishPacket):
		return false
	case p.Kind == transport.AnswerPacket:
		s.receiveAnswer(node, p)
		return true
	case p.Kind != transport.SendPacket && p.Kind != transport.PublishPacket || to.validate() != nil:
		return false
	}
	m := outgoing{bus: s.bus, to: to.key, kind: untyped, fromRemote: true}
	m.localOnly = true
	if r := s.relay(node, p); r != nil {
		m.env, m.reply = &r.envelope, untyped
	} else if p.ID != 0 {
		return true // the runtime is too far closed, and has said so
	} else if len(p.Headers) > 0 || p.Kind == transport.PublishPacket || s.bus.tracer != nil {
		m.env = &envelope{headers: p.Headers, published: p.Kind == transport.PublishPacket}
	}
	if err := s.routeLocal(&m, p); err != nil {
		if errors.Is(err, ErrNoHandlers) && s.bus.rt.Closing() {
			err = errNodeClosing
		}
		if m.body == nil { // it was never decoded
			m.body = bytes.Clone(p.Body.Data)
		}
		s.bus.undeliverable(p.Address, held{m.body, m.env}, err)
	}
	return true
}

var errNodeClosing = fmt.Errorf("%w: the node is closing", ErrGone)

func (s *remoteSide) routeLocal(m *outgoing, p *transport.Packet) error {
	r := s.bus.routes.find(&m.to)
	if r == nil {
		return ErrNoHandlers
	}
	set := r.receivers.Load()
	body, err := s.bus.rt.Cluster.Decode(p.Body, cmp.Or(set.types.body, untyped).Type)
	if err != nil {
		return err
	}
	if m.body = body; p.Kind == transport.SendPacket {
		return r.offer(m)
	}
	if r.broadcastLocal(set, m) == nil && !m.delivered { // else it has made a dead letter for each that was full
		return ErrNoHandlers
	}
	return nil
}

// relay returns the local stand-in for the request that p makes, or nil if it makes none or is refused.
func (s *remoteSide) relay(node string, p *transport.Packet) *request {
	if p.ID == 0 {
		return nil
	}
	root, id := s.bus.rt.Root(), p.ID
	r := newRequest()
	r.conversing, r.relayed = p.Converses, true
	r.then = func() { s.sendOutcome(node, id, r) }
	if r.begin(root.Public(), endpoint{s.bus, root, p.Address}, &sendSettings{timeout: p.Timeout, headers: p.Headers}) != nil {
		r.requester.address, r.err = p.Address, &Error{Err: errNodeClosing}
		r.then()
		return nil
	}
	return r
}

func (s *remoteSide) sendOutcome(node string, id uint64, r *request) {
	if r.state.Load()&expired != 0 {
		return // the requester has its own timer
	}
	p := transport.Packet{Kind: transport.AnswerPacket, Address: r.requester.address, Answers: id}
	failure, _ := errors.AsType[*Error](r.err)
	if failure == nil {
		next, err := r.replyEnv.asking(), error(nil)
		if p.Body, err = s.bus.rt.Cluster.Encode(r.reply); err == nil {
			p.Headers = r.replyEnv.allHeaders()
			err = s.transmit(node, &p, next)
		}
		if err == nil {
			return
		}
		told := next != nil && next.refuse(err)
		if !told && !errors.Is(err, ErrType) && !errors.Is(err, ErrTooLarge) {
			s.bus.lateReply(p.Address, r.reply, err)
		}
		failure = &Error{Delivered: true, Err: fmt.Errorf("sending the reply: %w", err)}
	}
	p = transport.Packet{Kind: transport.AnswerPacket, Address: p.Address, Answers: id, Failure: s.packetFailure(failure)}
	_ = s.transmit(node, &p, nil) // if the node cannot be reached, its request fails for that reason
}

func (s *remoteSide) receiveAnswer(node string, p *transport.Packet) {
	s.mu.Lock()
	waiting := s.pending[p.Answers]
	s.mu.Unlock()
	r := waiting.request
	if waiting.node != node {
		r = nil
	}
	if p.Failure != nil {
		s.receiveFailure(r, p)
		return
	}

	next := s.relay(node, p)
	err := errRequesterGone
	if r != nil {
		var body any
		if body, err = s.bus.rt.Cluster.Decode(p.Body, r.replyType.Type); err != nil {
			r.fail(&Error{Address: r.requester.address, Delivered: true, Err: err})
		} else if next != nil {
			err = r.settle(body, &next.envelope, next)
		} else {
			err = r.settle(body, &envelope{headers: p.Headers}, nil)
		}
	} else if next == nil {
		s.bus.lateReply(p.Address, p.Body.Data, err)
	}
	if err != nil && next != nil && !next.refuse(err) {
		s.bus.lateReply(p.Address, p.Body.Data, err)
	}
}

// receiveFailure fails r. If that is nil or has ended, the failure is dealt with as a local one would be.
func (s *remoteSide) receiveFailure(r *request, p *transport.Packet) {
	cause := s.failureOf(p.Failure)
	switch {
	case r != nil && r.fail(&Error{Address: r.requester.address, Delivered: p.Failure.Delivered, Err: cause}):
	case !p.Failure.Delivered:
		s.bus.deadLetter(p.Address, nil, cause)
	default:
		s.bus.rt.Logger.Error("a handler on another node failed, and no sender waits to be told", "address", p.Address, "error", cause)
	}
}
