package eventbus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/transport"
)

func init() {
	core.JoinCluster = func(rt *core.Runtime) error {
		return rt.Cluster.Attach(rt, &busService.Of(rt).remote)
	}
}

// announceTimeout outlasts the time that a cluster takes to give up on a silent node.
const announceTimeout = 20 * time.Second

// Transport joins a runtime's bus to others: see vertigo.WithCluster. Package cluster implements it.
type Transport interface {
	// Link returns an internal type, so only this module can implement Transport. Only the runtime calls it.
	Link() core.Cluster
}

// remoteSide is the bus's end of a cluster.
type remoteSide struct {
	bus *Bus

	mu       sync.Mutex
	lastID   uint64
	shrinker container.Shrinker[uint64, pendingRequest]
	pending  map[uint64]pendingRequest // those that another node is to answer
	blocked  map[*route]bool           // where a send has found the queue to the cluster full
}

type pendingRequest struct {
	request *request
	node    string
}

// remoteConsumers are one node's consumers of an address.
type remoteConsumers struct {
	node  string
	count uint64
}

func (s *remoteSide) SetRemote(node, address string, consumers int) bool {
	to := newTarget(address, types{})
	if to.validate() != nil {
		return false
	}
	s.bus.routes.setRemote(&to.key, remoteConsumers{node, uint64(consumers)})
	return true
}

func (t *table) setRemote(to *key, entry remoteConsumers) {
	t.mu.Lock()
	r := t.need(to)
	r.members -= int32(len(r.remotes))
	r.remotes = slices.DeleteFunc(slices.Clone(r.remotes), func(other remoteConsumers) bool { return other.node == entry.node })
	if entry.count > 0 {
		r.remotes = append(r.remotes, entry)
	}
	r.publishReceivers(r.receivers.Load().list)
	if r.members += int32(len(r.remotes)); r.members == 0 {
		t.remove(r)
	}
	t.mu.Unlock()
	r.retryWaitingSends()
}

// awaitReachable waits until other nodes know of the consumers registered so far.
func (b *Bus) awaitReachable(owner *core.Context) error {
	limit, cancel := context.WithTimeout(owner.Public(), announceTimeout)
	defer cancel()
	if err := b.rt.Cluster.AwaitAnnounced(limit); err != nil {
		return fmt.Errorf("not every node has confirmed the consumer: %w", interruption(owner, err))
	}
	return nil
}

// offerCluster rotates over the consumers of every node, and passes over those that cannot be reached.
func (r *route) offerCluster(set *receiverSet, m *outgoing) error {
	if err := set.checkTypes(m); err != nil {
		return err
	}
	total := uint64(len(set.list))
	for _, remote := range set.others.remotes {
		total += remote.count
	}
	first, turn := 0, uint64(r.nodeTurn.Add(1)-1)%total
	for ; first < len(set.others.remotes) && turn >= set.others.remotes[first].count; first++ {
		turn -= set.others.remotes[first].count
	}
	refusal := ErrNoHandlers
	for try := range len(set.others.remotes) + 1 { // this node is last in the circle
		var err error
		if at := (first + try) % (len(set.others.remotes) + 1); at == len(set.others.remotes) {
			err = r.offerLocal(m, false)
		} else if err = m.encode(); err != nil {
			return err
		} else {
			err = m.bus.remote.send(r, set.others.remotes[at].node, m)
		}
		if err == nil || errors.Is(err, ErrTooLarge) {
			return err
		} else if !errors.Is(err, ErrNoHandlers) && !errors.Is(refusal, ErrFull) {
			refusal = err
		}
	}
	return refusal
}

func (m *outgoing) encode() (err error) {
	if m.encoded == nil {
		var encoded transport.Encoded
		if encoded, err = m.bus.rt.Cluster.Encode(m.body); err == nil {
			m.encoded = &encoded
		}
	}
	return err
}

func (s *remoteSide) send(via *route, node string, m *outgoing) error {
	p := transport.Packet{Kind: transport.SendPacket, Address: m.to.name, Headers: m.headers, Body: *m.encoded}
	if m.env != nil && m.env.published {
		p.Kind = transport.PublishPacket
	}
	err := s.transmit(node, &p, m.env.asking())
	if errors.Is(err, ErrFull) {
		s.mu.Lock()
		s.blocked[via] = true
		s.mu.Unlock()
		err = s.transmit(node, &p, m.env.asking()) // room may have come before that was noted
	}
	if err == nil {
		s.bus.routes.count(m.to.name, func(c *addressCounters) { c.sent++ })
	}
	return err
}

// transmit sends a packet, which asks for an answer to r unless that is nil.
func (s *remoteSide) transmit(node string, p *transport.Packet, r *request) error {
	if r != nil {
		if !r.start() {
			return errRequesterGone
		}
		s.mu.Lock()
		s.lastID++
		p.ID, p.Converses, p.Timeout = s.lastID, r.conversing, max(1, time.Duration(r.deadline-s.bus.rt.Now()))
		s.pending[p.ID] = pendingRequest{r, node}
		s.mu.Unlock()
		r.track(func() { r.remoteID = p.ID })
	}
	full, err := s.bus.rt.Cluster.Send(node, p)
	if full {
		err = ErrFull
	}
	if err != nil && r != nil {
		s.forget(p.ID)
	}
	return err
}

func (s *remoteSide) forget(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shrinker.Delete(&s.pending, id)
}

func (s *remoteSide) HasRoom() {
	s.mu.Lock()
	starved := s.blocked
	s.blocked = map[*route]bool{}
	s.mu.Unlock()
	for r := range starved {
		r.retryWaitingSends()
	}
}

func (s *remoteSide) Interrupt(node string, cause error) {
	var interrupted []*request
	s.mu.Lock()
	for _, p := range s.pending {
		if node == "" || p.node == node {
			interrupted = append(interrupted, p.request)
		}
	}
	s.mu.Unlock()
	for _, r := range interrupted {
		r.fail(&Error{Address: r.requester.address, Delivered: true, Err: cause})
	}
}
