package entity

import (
	"bytes"
	"cmp"
	std "context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/reply"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// receive deals with a packet from another node, on the goroutine that receives.
func (r *registry) receive(node string, p *packet.Packet) {
	if p.Answers != 0 {
		r.receiveAnswer(node, p.Answers, p, 0)
		return
	}
	var m wirev1.EntityMessage
	if err := proto.Unmarshal(p.Body.Data, &m); err != nil {
		r.rt.DeadLetters.Add(core.DeadLetter{Address: "entities of node " + node, Body: bytes.Clone(p.Body.Data), Reason: err})
		return
	}
	if client := r.client.Load(); client != nil {
		client.Observe(m.GetClock())
	}
	if r.post.receive(node, &m) {
		r.doubtMail()
	}
	k, key := r.find(kindIDOf(m.GetEntity())), string(m.GetEntity().GetKey())
	switch op := slices.Index(callTypes, m.GetType()); {
	case op >= 0:
		r.relay(node, k, operation(op), &m, p.Headers)
	case m.GetType() == wirev1.EntityMessage_TYPE_MOVED:
		r.receiveAnswer(node, m.GetId(), nil, m.GetEpoch())
	case m.GetType() == wirev1.EntityMessage_TYPE_CLOSING:
		r.peerCloses(node)
	case k == nil:
	case m.GetType() == wirev1.EntityMessage_TYPE_CANCEL:
		if c := k.shardOf(key).findRelayed(node, m.GetId(), key); c != nil {
			c.abort(std.Canceled)
		}
	case m.GetType() == wirev1.EntityMessage_TYPE_MAIL && !k.volatile:
		k.shards[m.GetShard()%records.ShardCount].receiveMail(&m)
	case m.GetType() == wirev1.EntityMessage_TYPE_PLACEMENT:
		k.placement.Notice(m.GetBody())
	}
}

// relay makes another node's call one of this node's, whose outcome is sent back.
func (r *registry) relay(node string, k *kind, op operation, m *wirev1.EntityMessage, headers packet.Headers) {
	now, to := r.rt.Now(), newTarget(kindIDOf(m.GetEntity()), m.GetMethod())
	if m.GetBuiltin() != "" {
		op, to = builtinTarget(to.kind, m.GetBuiltin())
	}
	c := &call{
		op: op, relayed: true, to: to, key: string(m.GetEntity().GetKey()), id: string(m.GetOnce()),
		body: storedValue(storev1.Encoding(m.GetEncoding()), m.GetBody()), headers: slices.Clone(headers), from: r.rt.Root(),
		asked: now, timeout: reply.Timeout{Queue: &r.timers},
		remote: &remote{node: node, id: m.GetId(), epoch: m.GetEpoch(), chain: m.GetChain(), sender: string(m.GetSender())},
	}
	c.race.Deadline = now.Add(time.Duration(m.GetTimeoutNanos()))
	if op == opSend {
		c.race.Deadline = math.MaxInt64 // its timer only tells it of the runtime's close
	}
	r.relays.Add(1)
	if k == nil {
		c.turnAway()
		return
	}
	c.shard = k.shardOf(c.key)
	err := naming.CheckKey(c.key)
	if m.GetBuiltin() != "" {
		err = cmp.Or(to.err, err)
	}
	if err == nil && !c.timeout.Set(&c.race, c) {
		c.turnAway()
		return
	}
	if err == nil {
		err = c.shard.submit(c)
	}
	if err != nil {
		c.end(value{}, c.to.fail(false, err))
	}
}

// turnAway tells the node that made the call that it has not been accepted here.
func (c *call) turnAway() {
	if won, _ := c.race.End(); won {
		r := registries.Of(c.from.Runtime())
		defer r.relays.Done()
		c.timeout.Clear()
		moved := &wirev1.EntityMessage{Type: wirev1.EntityMessage_TYPE_MOVED, Id: c.remote.id, Epoch: c.remote.epoch}
		_ = sendToNode(r.peers, c.remote.node, moved, nil) // see answerPeer
	}
}

// answerPeer sends the outcome back. If the node cannot be reached, its call is interrupted for that reason.
func (c *call) answerPeer() {
	r := registries.Of(c.from.Runtime())
	defer r.relays.Done()
	c.timeout.Clear()
	p := packet.Packet{Kind: packet.EntityPacket, Answers: c.remote.id}
	failed, _ := c.err.(*eventbus.Error) //nolint:errorlint // it is the call's own, and not one that a handler met
	if failed == nil {
		for name, encoding := range encodings {
			if encoding == c.reply.encoding {
				p.Body = packet.Encoded{Encoding: name, Data: c.reply.data}
			}
		}
		_, err := r.peers.Send(c.remote.node, p)
		if !errors.Is(err, eventbus.ErrTooLarge) {
			return
		}
		failed = &eventbus.Error{Delivered: true, Err: fmt.Errorf("sending the reply: %w", err)}
	}
	core.Guard(func() { p.Failure = r.peers.FailureOf(failed.Err, failed.Delivered) }, func(panicked error) {
		if panicked != nil { // in the user's Is or Unwrap
			p.Failure = &packet.Failure{Message: fmt.Sprint(failed.Err), Delivered: failed.Delivered}
		}
	})
	_, _ = r.peers.Send(c.remote.node, p)
}

// findRelayed takes the mutex, and returns another node's call if that has not had its turn, or is a watcher.
func (s *shard) findRelayed(node string, id uint64, key string) *call {
	s.mu.Lock()
	defer s.mu.Unlock()
	lists := []*container.List[*call]{&s.route.held}
	if e := s.entities[key]; e != nil {
		lists = append(lists, &e.queue)
	}
	if s.watchers.byKey[key] != nil {
		lists = append(lists, s.watchers.byKey[key])
	}
	for _, list := range lists {
		for c := range list.All() {
			if c.relayed && c.remote.id == id && c.remote.node == node {
				return c
			}
		}
	}
	return nil
}

// announceClosing lets the nodes that may call this one send elsewhere whatever it has not answered. By now each call
// that was accepted has ended, and no other can be.
func (r *registry) announceClosing(limit std.Context) {
	if r.peers == nil || r.relays.Wait(limit) != nil {
		return
	}
	for _, node := range r.peers.StoreUsers() {
		_ = sendToNode(r.peers, node, &wirev1.EntityMessage{Type: wirev1.EntityMessage_TYPE_CLOSING}, nil) // or else its calls are in doubt
	}
}
