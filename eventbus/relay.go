package eventbus

import (
	"context"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/packet"
)

// Receive routes a packet from another node. A request becomes a local one, whose outcome is sent back.
func (s *remoteSide) Receive(node string, p *packet.Packet) bool {
	switch {
	case p.ID != 0 && (p.Timeout <= 0 || p.Kind == packet.PublishPacket || p.Kind == packet.CancelPacket):
		return false
	case p.Kind == packet.AnswerPacket:
		s.receiveAnswer(node, p)
	case p.Kind == packet.CancelPacket:
		s.cancelRelayed(relayKey{node, p.Answers})
	case p.Kind == packet.SendPacket || p.Kind == packet.PublishPacket:
		return s.receiveMessage(node, p)
	default:
		return false
	}
	return true
}

// relayKey is a request as the node that made it knows it.
type relayKey struct {
	node string
	id   uint64
}

// cancelRelayed keeps a request from beginning, or ends its handler's context. The outcome still goes back, so the
// requester's node deals with a late outcome as it would with a local handler's.
func (s *remoteSide) cancelRelayed(key relayKey) {
	s.mu.Lock()
	r := s.relayed[key]
	s.mu.Unlock()
	if r != nil {
		r.race.State.Or(abandoned)
		r.cancelIfDue()
	}
}

// relay returns the local stand-in for the request that p makes, or nil if p makes none or is refused.
func (s *remoteSide) relay(node string, p *packet.Packet) *request {
	if p.ID == 0 {
		return nil
	}
	root, id := s.bus.rt.Root(), p.ID
	r := newRequest()
	r.conversing, r.relayed = p.Converses, true
	r.then = func() { s.sendOutcome(node, id, r) }
	s.mu.Lock()
	s.relayed[relayKey{node, id}] = r
	s.mu.Unlock()
	if r.begin(root.Public(), endpoint{s.bus, root, p.Address}, &sendSettings{timeout: p.Timeout, headers: p.Headers}) != nil {
		r.requester.address, r.err = p.Address, &Error{Err: errNodeClosing}
		r.then()
		return nil
	}
	return r
}

func (s *remoteSide) sendOutcome(node string, id uint64, r *request) {
	s.mu.Lock()
	s.relayShrinker.Delete(&s.relayed, relayKey{node, id})
	s.mu.Unlock()
	failure, _ := errors.AsType[*Error](r.err)
	uneventful := failure != nil && (!failure.Delivered || errors.Is(failure, context.Canceled) || errors.Is(failure, ErrGone))
	if state := r.race.State.Load(); state&expired != 0 || state&abandoned != 0 && uneventful {
		return // the requester has its own timer, or has said that it is gone
	}
	if failure != nil {
		s.sendFailure(node, id, r, s.FailureOf(failure.Err, failure.Delivered))
		return
	}
	p := packet.Packet{Kind: packet.AnswerPacket, Address: r.requester.address, Answers: id, Headers: r.replyEnv.allHeaders()}
	var err error
	p.Body, err = s.encode(r.reply, func(exit error) { s.failReply(node, id, r, exit) })
	if err == nil {
		err = s.transmit(node, &p, r.replyEnv.asking())
	}
	if err != nil {
		s.failReply(node, id, r, err)
	}
}

// failReply tells both sides that the reply to a relayed request could not be sent.
func (s *remoteSide) failReply(node string, id uint64, r *request, err error) {
	next := r.replyEnv.asking()
	told := next != nil && next.refuse(err)
	if !told && !errors.Is(err, ErrType) && !errors.Is(err, ErrTooLarge) {
		s.bus.lateReply(r.requester.address, r.reply, err)
	}
	s.sendFailure(node, id, r, s.FailureOf(fmt.Errorf("sending the reply: %w", err), true))
}

func (s *remoteSide) sendFailure(node string, id uint64, r *request, failure *packet.Failure) {
	p := packet.Packet{Kind: packet.AnswerPacket, Address: r.requester.address, Answers: id, Failure: failure}
	_ = s.transmit(node, &p, nil) // if the node cannot be reached, its request fails for that reason
}

func (s *remoteSide) receiveAnswer(node string, p *packet.Packet) {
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

// receiveFailure fails r. If r is nil or has ended, the failure is dealt with as a local failure would be.
func (s *remoteSide) receiveFailure(r *request, p *packet.Packet) {
	cause := s.ErrorOf(p.Failure)
	switch {
	case r != nil && r.fail(&Error{Address: r.requester.address, Delivered: p.Failure.Delivered, Err: cause}):
	case !p.Failure.Delivered:
		s.bus.deadLetter(p.Address, nil, cause)
	default:
		s.bus.rt.Logger.Error("a handler on another node failed, and no sender waits to be told", "address", p.Address, "error", cause)
	}
}
