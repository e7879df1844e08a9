package eventbus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/core"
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
	shrinker core.Shrinker[uint64, pendingRequest]
	pending  map[uint64]pendingRequest // those that another node is to answer
	starved  map[*route]bool           // where a send has found the queue to the cluster full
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
	to := newTarget(address, shape{})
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
	r.publishRoster(r.roster.Load().receivers)
	if r.members += int32(len(r.remotes)); r.members == 0 {
		t.remove(r)
	}
	t.mu.Unlock()
	r.serveLine()
}

// awaitReachable waits until other nodes know of the consumers registered so far.
func (b *Bus) awaitReachable(owner *core.Context) error {
	limit, cancel := context.WithTimeout(owner.Face(), announceTimeout)
	defer cancel()
	if err := b.rt.Cluster.AwaitAnnounced(limit); err != nil {
		return fmt.Errorf("not every node has confirmed the consumer: %w", interruption(owner, err))
	}
	return nil
}

// offerWidely rotates over the consumers of every node, and passes over those that cannot be reached.
func (r *route) offerWidely(ro *roster, m *outgoing) error {
	if err := ro.checkTypes(m); err != nil {
		return err
	}
	total := uint64(len(ro.receivers))
	for _, remote := range ro.others.remotes {
		total += remote.count
	}
	first, turn := 0, uint64(r.wideTurn.Add(1)-1)%total
	for ; first < len(ro.others.remotes) && turn >= ro.others.remotes[first].count; first++ {
		turn -= ro.others.remotes[first].count
	}
	refusal := ErrNoHandlers
	for try := range len(ro.others.remotes) + 1 { // this node is last in the circle
		var err error
		if at := (first + try) % (len(ro.others.remotes) + 1); at == len(ro.others.remotes) {
			err = r.offerHere(m)
		} else if err = m.encode(); err != nil {
			return err
		} else {
			err = m.bus.remote.send(r, ro.others.remotes[at].node, m)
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
		var encoded core.Encoded
		if encoded, err = m.bus.rt.Cluster.Encode(m.body); err == nil {
			m.encoded = &encoded
		}
	}
	return err
}

func (s *remoteSide) send(via *route, node string, m *outgoing) error {
	p := core.Packet{Kind: core.SendPacket, Address: m.to.name, Headers: m.headers, Body: *m.encoded}
	if m.env != nil && m.env.published {
		p.Kind = core.PublishPacket
	}
	err := s.transmit(node, &p, m.env.asking())
	if errors.Is(err, ErrFull) {
		s.mu.Lock()
		s.starved[via] = true
		s.mu.Unlock()
		err = s.transmit(node, &p, m.env.asking()) // room may have come before that was noted
	}
	if err == nil {
		s.bus.routes.note(m.to.name, func(t *tally) { t.sent++ })
	}
	return err
}

// transmit sends a packet, which asks for an answer to r unless that is nil.
func (s *remoteSide) transmit(node string, p *core.Packet, r *request) error {
	if r != nil {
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
	starved := s.starved
	s.starved = map[*route]bool{}
	s.mu.Unlock()
	for r := range starved {
		r.serveLine()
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

// broadcastWidely publishes once to each node that has consumers, and then here.
func (r *route) broadcastWidely(ro *roster, m *outgoing) error {
	if err := cmp.Or(ro.checkTypes(m), m.encode()); err != nil {
		return r.refuse(err)
	}
	var missed error
	delivered := false
	for _, remote := range ro.others.remotes {
		switch err := m.bus.remote.send(r, remote.node, m); {
		case err == nil:
			delivered = true
		case errors.Is(err, ErrTooLarge) && !delivered:
			return r.refuse(err)
		default:
			missed = err
			m.bus.deadLetter(r.name, m.body, err)
		}
	}
	here, err := r.broadcastHere(ro, m)
	if missed = cmp.Or(missed, err); missed != nil {
		return &Error{Address: r.name, Delivered: delivered || here, Err: missed}
	}
	return nil
}
