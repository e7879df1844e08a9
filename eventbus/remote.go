package eventbus

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/peers"
)

func init() {
	core.JoinCluster = func(rt *core.Runtime) error {
		s := &busService.Of(rt).remote
		return peers.Join(rt, s, s)
	}
}

// Transport joins a runtime's bus to others: see vertigo.WithCluster. Package cluster implements it.
type Transport interface {
	// Link returns an internal type, so only this module can implement Transport. Only the runtime calls it.
	Link() core.Cluster
}

// remoteSide is the bus's end of a cluster.
type remoteSide struct {
	bus     *Bus
	outside executor.Latch // counts the pending requests of outside code, which no instance's drain waits for

	mu            sync.Mutex
	lastID        uint64
	shrinker      container.Shrinker[uint64, pendingRequest]
	pending       map[uint64]pendingRequest // requests that another node is to answer
	relayed       map[relayKey]*request     // requests that are being answered for another node
	relayShrinker container.Shrinker[relayKey, *request]
	blocked       map[*route]bool // routes where a send has found no credit, or no room in the queue
}

type pendingRequest struct {
	request *request
	node    string
	outside bool
}

// remoteConsumers are one node's consumers of an address.
type remoteConsumers struct {
	node string
	packet.Consumers
}

func (s *remoteSide) SetRemote(node, address string, consumers packet.Consumers) bool {
	to := newTarget(address, types{})
	if to.validate() != nil {
		return false
	}
	s.bus.routes.setRemote(&to.key, remoteConsumers{node, consumers})
	return true
}

func (t *table) setRemote(to *key, entry remoteConsumers) {
	t.mu.Lock()
	r := t.need(to)
	r.members -= int32(len(r.remotes))
	r.remotes = slices.DeleteFunc(slices.Clone(r.remotes), func(other remoteConsumers) bool { return other.node == entry.node })
	if entry.Count > 0 {
		r.remotes = append(r.remotes, entry)
	}
	r.publishReceivers(r.receivers.Load().list)
	r.members += int32(len(r.remotes))
	if r.members == 0 {
		t.remove(r)
	}
	t.mu.Unlock()
	r.retryWaitingSends()
}

// offerCluster rotates over the consumers of every node, and passes over those that are full or cannot be reached.
func (r *route) offerCluster(set *receiverSet, m *outgoing, lastResort bool) error {
	if err := set.checkTypes(m); err != nil {
		return err
	}
	local, remotes, nodeTurn := len(set.list), set.others.remotes, &r.nodeTurn
	if m.group != "" {
		g := set.audienceOf().group(m.group)
		local, remotes, nodeTurn = len(g.list), g.remotes, &g.nodeTurn
	}
	total := uint64(local)
	for _, remote := range remotes {
		total += uint64(remote.Count)
	}
	first, turn := 0, uint64(nodeTurn.Add(1)-1)%max(1, total)
	for ; first < len(remotes) && turn >= uint64(remotes[first].Count); first++ {
		turn -= uint64(remotes[first].Count)
	}
	refusal, passedSilent, hasChoice := ErrNoHandlers, false, local > 0 || len(remotes) > 1
	for try := range len(remotes) + 1 { // this node is last in the circle
		var err error
		if at := (first + try) % (len(remotes) + 1); at == len(remotes) {
			err = r.offerLocal(m, lastResort)
		} else if hasChoice && !lastResort && m.bus.rt.Cluster.Silent(remotes[at].node) {
			passedSilent = true
			continue
		} else if err = m.encode(); err != nil {
			return err
		} else {
			err = m.bus.remote.send(r, remotes[at], m)
		}
		if err == nil || errors.Is(err, ErrTooLarge) {
			return err
		} else if !errors.Is(err, ErrNoHandlers) && !errors.Is(refusal, ErrFull) {
			refusal = err
		}
	}
	if passedSilent && !errors.Is(refusal, ErrFull) { // waiting for a full consumer is safer than a silent node
		m.passedOver = true
	}
	return refusal
}

func (s *remoteSide) send(via *route, to remoteConsumers, m *outgoing) error {
	p := packet.Packet{Kind: packet.SendPacket, Address: m.to.name, Headers: m.headers, Body: m.encoded, Group: m.group, Window: to.Window}
	if m.env != nil && m.env.published {
		p.Kind = packet.PublishPacket
	}
	err := s.transmit(to.node, &p, m.env.asking())
	if errors.Is(err, ErrFull) {
		s.mu.Lock()
		s.blocked[via] = true
		s.mu.Unlock()
		err = s.transmit(to.node, &p, m.env.asking()) // room may have come before the route was noted as blocked
	}
	if err == nil {
		s.bus.routes.countSent(via)
	}
	return err
}

// transmit sends a packet, which asks for an answer to r unless r is nil.
func (s *remoteSide) transmit(node string, p *packet.Packet, r *request) error {
	if r != nil {
		if !r.start() && p.Kind != packet.AnswerPacket {
			return errRequesterGone
		}
		outside := r.isFromOutside()
		if outside {
			s.outside.Add(1)
		}
		s.mu.Lock()
		s.lastID++
		p.ID, p.Converses, p.Timeout = s.lastID, r.conversing, max(1, time.Duration(r.race.Deadline-s.bus.rt.Now()))
		s.pending[p.ID] = pendingRequest{r, node, outside}
		s.mu.Unlock()
		r.track(func() { r.remoteID = p.ID })
	}
	full, err := s.bus.rt.Cluster.Send(node, *p)
	if full {
		err = ErrFull
	}
	if err != nil && r != nil {
		s.forget(p.ID, false)
	}
	return err
}

// isFromOutside reports whether no instance's task is behind r. The requester calls it.
func (r *request) isFromOutside() bool {
	return !r.relayed && (r.requester.owner.Supervisor() == nil || core.Current() == nil)
}

// forget ends the wait for an answer. With cancel, the node that was asked is told.
func (s *remoteSide) forget(id uint64, cancel bool) {
	s.mu.Lock()
	waiting, ok := s.pending[id]
	s.shrinker.Delete(&s.pending, id)
	s.mu.Unlock()
	if waiting.outside {
		defer s.outside.Done()
	}
	if ok && cancel {
		_, _ = s.bus.rt.Cluster.Send(waiting.node, packet.Packet{Kind: packet.CancelPacket, Answers: id}) // or its deadline ends it
	}
}

func (s *remoteSide) HasRoom() {
	s.mu.Lock()
	blocked := s.blocked
	s.blocked = map[*route]bool{}
	s.mu.Unlock()
	for r := range blocked {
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
