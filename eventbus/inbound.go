package eventbus

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/stats"
)

// maxWaitingInbound bounds a route's waiting messages if their senders' credit does not, as after lost frames.
const maxWaitingInbound = 1 << 20

var errNodeClosing = fmt.Errorf("%w: the node is closing", ErrGone)

// credit is what a message from another node has cost its sender.
type credit struct {
	account packet.Account
	size    int
	given   atomic.Bool
}

// giveBack counts only once, so of a publish's consumers the quickest sets the pace. It does nothing to nil.
func (c *credit) giveBack() {
	if c != nil && !c.given.Swap(true) {
		c.account.Finished(c.size)
	}
}

// receiveMessage reports false if the packet makes no sense.
func (s *remoteSide) receiveMessage(node string, p *packet.Packet) bool {
	to := newTarget(p.Address, types{})
	m := outgoing{bus: s.bus, to: to.key, kind: untyped, fromRemote: true}
	m.localOnly = true
	if to.validate() != nil {
		return false
	}
	if w := s.bus.rt.Flows.Window(); w != nil {
		w.Count(stats.OtherNodes, to.name, "")
	}
	published := p.Kind == packet.PublishPacket
	if published {
		m.group = p.Group
	}
	// One allocation holds the envelope and the credit.
	parts := &struct {
		envelope
		spent credit
	}{envelope{headers: p.Headers, published: published}, credit{account: p.Account, size: p.Size}}
	m.env = &parts.envelope
	if p.ID != 0 {
		r := s.relay(node, p)
		if r == nil {
			return true // the runtime is too far closed, and has said so
		}
		m.env, m.reply = &r.envelope, untyped
	}
	if p.Account != nil {
		m.env.credit = &parts.spent
	}
	if err := s.routeInbound(&m, p); err != nil {
		if m.body == nil { // the body was never decoded
			m.body = bytes.Clone(p.Body.Data)
		}
		m.refuseInbound(err)
	}
	return true
}

func (m *outgoing) refuseInbound(err error) {
	if errors.Is(err, ErrNoHandlers) && m.bus.rt.Closing() {
		err = errNodeClosing
	}
	m.bus.undeliverable(m.to.name, held{m.body, m.env}, err)
}

// routeInbound gives a message to its consumers. Each sender has credit for all their room, so they may be full.
// A one-way message then waits among the SendWait calls, and holds its sender's credit meanwhile.
func (s *remoteSide) routeInbound(m *outgoing, p *packet.Packet) error {
	r := s.bus.routes.find(&m.to)
	if r == nil {
		return ErrNoHandlers
	}
	body, err := s.bus.rt.Cluster.Decode(p.Body, cmp.Or(r.receivers.Load().types.body, untyped).Type)
	if err != nil {
		return err
	}
	m.body = body
	full, mayWait := 0, m.env.credit != nil && m.reply == nil && r.waiting.Load() < maxWaitingInbound
	if r.waiting.Load() == 0 {
		full, err = r.offerInbound(m)
	} else {
		full, err = r.offerBehindWaiting(m)
	}
	if errors.Is(err, ErrFull) && mayWait {
		r.addWaiting(&waitingSend{outgoing: *m})
		return nil
	}
	for range full {
		m.note(ErrFull)
	}
	return err
}

// offerInbound is offer, but a publish for no group goes to every such consumer, unless all are full. It returns
// how many of those consumers it missed, and calls no hook.
func (r *route) offerInbound(m *outgoing) (full int, err error) {
	if !m.fromRemote || !m.env.published || m.group != "" {
		return 0, r.offer(m)
	}
	set := r.receivers.Load()
	if err := set.checkTypes(m); err != nil {
		return 0, err
	}
	switch _, full = r.sendToUngrouped(set, m); {
	case m.delivered:
		return full, nil
	case full > 0:
		return 0, ErrFull
	}
	return 0, ErrNoHandlers
}
