package entity

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/reply"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// A call's id between nodes is its kind's place in the registry, its shard and its number there.
const (
	numberBits = 41
	shardBits  = 7
)

func (s *shard) callID(c *call) uint64 {
	return (s.kind.index<<shardBits|uint64(s.id.Index))<<numberBits | c.number&(1<<numberBits-1)
}

var callTypes = []wirev1.EntityMessage_Type{
	opRequest: wirev1.EntityMessage_TYPE_REQUEST, opSend: wirev1.EntityMessage_TYPE_SEND,
	opRetry: wirev1.EntityMessage_TYPE_RETRY, opDrop: wirev1.EntityMessage_TYPE_DROP,
	opRead: wirev1.EntityMessage_TYPE_REQUEST, opBuiltin: wirev1.EntityMessage_TYPE_REQUEST,
}

func (id kindID) wireKey(key string) *wirev1.EntityKey {
	return &wirev1.EntityKey{Kind: id.name, Volatile: id.volatile, Key: []byte(key)}
}

func kindIDOf(key *wirev1.EntityKey) kindID { return kindID{key.GetKind(), key.GetVolatile()} }

// sendToNode queues a message for another node.
func sendToNode(to *peers.Peers, node string, m *wirev1.EntityMessage, headers packet.Headers) error {
	body := packet.Encoded{Encoding: "protobuf", Data: records.Encode(m)}
	_, err := to.Send(node, packet.Packet{Kind: packet.EntityPacket, Headers: headers, Body: body})
	return err
}

func (c *call) encodeBody() error {
	encoded, err := c.to.encodeBody(c.body.given)
	if err == nil {
		c.body = encoded
	}
	return err
}

// encodeBodyApart is encodeBody for a goroutine of the runtime's, which a marshaller's runtime.Goexit must not end.
func (c *call) encodeBodyApart() (err error) {
	core.Isolate(func() { err = c.encodeBody() }, func(panicked error) {
		if panicked != nil {
			err = fmt.Errorf("%w: the body's marshaller: %w", eventbus.ErrType, panicked)
		}
	})
	return err
}

// The caller of each of the shard's methods below holds its mutex.

// forward is tryRoute for a call of this node's to a shard that is elsewhere.
func (s *shard) forward(c *call, isNew bool) (done bool, err error) {
	r, others := s.route, s.kind.peers
	if others == nil || r.owner.Node == "" || r.owner.Node == others.NodeID() ||
		r.stalled || r.rejects == rejectsAll || r.rejects == rejectsMost && !c.awaited() {
		return false, nil
	}
	if isNew {
		err = s.kind.checkRemoteRoom()
	}
	if err == nil && c.body.encoding == 0 { // a volatile kind's passes by reference unless it has to travel
		if isNew && !c.passed {
			err = c.encodeBody()
		} else {
			err = c.encodeBodyApart()
		}
	}
	if err != nil {
		return true, err
	}
	if c.remote == nil {
		c.remote = new(remote)
	}
	if !c.race.Begin() {
		return true, nil // it has been given up
	}
	m := &wirev1.EntityMessage{
		Type: callTypes[c.op], Id: s.callID(c), Entity: s.kind.wireKey(c.key), Epoch: r.epoch, Method: c.to.method,
		Encoding: int32(c.body.encoding), Body: c.body.data, Once: []byte(c.id), TimeoutNanos: int64(max(c.race.Deadline-s.kind.rt.Now(), 1)),
	}
	if c.op == opRequest && !s.kind.volatile {
		client := s.kind.registry.client.Load()
		m.Sender = []byte(c.sender(client))
		m.Clock = client.Clock()
		m.Mail = s.kind.registry.post.lastNumber(r.owner.Node)
	}
	if c.op == opRead || c.op == opBuiltin {
		m.Builtin, m.Method = c.to.method, builtinOnWire
	}
	for kind, key := range c.parent.heldKeys {
		m.Chain = append(m.Chain, kind.wireKey(key))
	}
	if err = sendToNode(others, r.owner.Node, m, c.headers); err != nil {
		c.notDelivered()
		r.stalled = !errors.Is(err, eventbus.ErrTooLarge)
		return !r.stalled, err
	}
	if r.sent == nil {
		r.sent = map[uint64]*call{}
	}
	r.sent[m.GetId()], r.sentTo, r.sentEpoch, c.remote.sent = c, r.owner.Node, r.epoch, true
	s.countRemote(c, 1)
	return true, nil
}

// notDelivered undoes race.Begin, for a call that the owner has not taken.
func (c *call) notDelivered() {
	if !c.remote.doubted {
		c.race.State.And(^uint32(reply.Begun))
	}
}

// removeSent stops waiting for the owner's answer. Once the call has been dealt with, afterAnswer follows.
func (s *shard) removeSent(c *call) {
	c.remote.sent = false
	delete(s.route.sent, s.callID(c))
	if len(s.route.sent) == 0 {
		s.route.sent = nil
	}
	s.countRemote(c, -1)
}

func (s *shard) afterAnswer() {
	if r := s.route; len(r.sent) == 0 && r.sentEpoch != r.epoch {
		s.routeHeld()
	}
}

// withdrawRemote is withdraw for a call that is held or sent.
func (s *shard) withdrawRemote(c *call, cause error) {
	switch {
	case c.remote.held:
		s.unhold(c)
	case c.remote.sent:
		if !errors.Is(cause, eventbus.ErrTimeout) { // the owner has the deadline
			m := &wirev1.EntityMessage{Type: wirev1.EntityMessage_TYPE_CANCEL, Id: s.callID(c), Entity: s.kind.wireKey(c.key)}
			_ = sendToNode(s.kind.peers, s.route.sentTo, m, nil) // or else it takes its turn
		}
		s.removeSent(c)
		s.afterAnswer()
	}
}

// turnedAway holds a call that the owner has not accepted, until the shard has another.
func (s *shard) turnedAway(c *call) {
	r := s.route
	if r.sentEpoch == r.epoch && c.awaited() {
		r.rejects = rejectsAll
	} else if r.sentEpoch == r.epoch {
		if r.rejects == rejectsNone {
			s.kind.placement.Wake()
		}
		r.rejects = max(r.rejects, rejectsMost)
	}
	s.hold(c)
	s.removeSent(c)
	c.notDelivered()
}

// interrupt gives up on the answers to the calls that have been sent. A durable one that has an ID is sent again.
func (s *shard) interrupt(cause error) {
	s.route.stalled = true
	for _, c := range s.route.sent {
		c.remote.doubted = true
		if c.id != "" && !s.kind.volatile {
			s.hold(c)
		} else {
			s.fail(c, cause)
		}
		s.removeSent(c)
	}
	s.tickIn(routeTick)
}

// receiveAnswer ends the call with that id, or with a nil packet holds it, as turned away in that epoch. It takes the
// shard's mutex.
func (r *registry) receiveAnswer(node string, id uint64, p *packet.Packet, epoch uint64) {
	kinds := r.kinds()
	if id>>(numberBits+shardBits) >= uint64(len(kinds)) || kinds[id>>(numberBits+shardBits)].placement == nil {
		return
	}
	s := &kinds[id>>(numberBits+shardBits)].shards[id>>numberBits%records.ShardCount]
	s.mu.Lock()
	c := s.route.sent[id]
	if c == nil || s.route.sentTo != node || p == nil && epoch != s.route.sentEpoch { // the last is about an earlier copy
		s.unlockAndAnswer()
		if p != nil && p.Failure == nil && p.Body.Encoding != "" && encodings[p.Body.Encoding] != stateEncoding {
			r.rt.DeadLetters.Add(core.DeadLetter{Address: s.kind.name, Body: bytes.Clone(p.Body.Data), Reply: true, Reason: eventbus.ErrTimeout})
		}
		return
	}
	s.kind.remoteCalls.Add(1) // until the requester has been told, since a close waits for that
	defer s.kind.remoteCalls.Done()
	defer s.unlockAndAnswer()
	defer s.afterAnswer()
	switch {
	case p == nil:
		s.turnedAway(c)
		return
	case p.Failure != nil:
		if !p.Failure.Delivered {
			c.notDelivered()
		}
		c.turn.err = r.peers.ErrorOf(p.Failure)
	default:
		c.turn.reply = value{data: bytes.Clone(p.Body.Data), encoding: encodings[p.Body.Encoding]}
	}
	s.removeSent(c)
	s.answers.Push(&c.link, c)
}

// encodings are by their names on the wire.
var encodings = map[string]codec.Encoding{"json": codec.JSON, "protobuf": codec.Protobuf, "state": stateEncoding}

// eachRoute calls visit, under the mutex, with each shard whose calls go to a node, or to any if that is empty.
func (r *registry) eachRoute(node string, visit func(*shard)) {
	for _, k := range r.kinds() {
		for i := 0; i < records.ShardCount && k.placement != nil; i++ {
			s := &k.shards[i]
			s.mu.Lock()
			if route := s.route; node == "" || len(route.sent) > 0 && route.sentTo == node || len(route.sent) == 0 && route.owner.Node == node {
				visit(s)
			}
			s.unlockAndAnswer()
		}
	}
}

func (r *registry) interrupt(node string, cause error) {
	r.post.forget(node)
	r.eachRoute(node, func(s *shard) {
		if len(s.route.sent) > 0 {
			s.interrupt(cause)
		}
	})
}

// peerCloses holds what a node has not answered, and sends it no more.
func (r *registry) peerCloses(node string) {
	r.eachRoute(node, func(s *shard) {
		for _, c := range s.route.sent {
			s.turnedAway(c)
		}
		if s.route.owner.Node == node {
			s.route.rejects = rejectsAll
		}
		s.routeHeld()
	})
}
