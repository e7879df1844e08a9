package entity

import (
	"sync"

	"github.com/vertigo/vertigo/internal/container"
)

// deliveriesAhead is how many turns of stored sends and reminders a request may find ahead of it in the mailbox of a
// host that has no other requests.
const deliveriesAhead = 4

// pacer lets a host's deliveries into its mailbox a few at a time, so that a backlog of them starves no request.
// Each request that the host has makes room for one more, so that requests cannot starve them either.
//
// Those that are fresh take turns with the rest, and so wait for no backlog.
//
// A delivery is deferred only while others are in the mailbox. Each of those leaves it through dequeued, even once
// the host has ended, and that lets the next ones in. So none is left waiting.
type pacer struct {
	mu             sync.Mutex            // taken after any shard's
	queued         int                   // in the mailbox
	backlog, fresh container.List[*call] // that are deferred
	freshNext      bool
}

func (p *pacer) listOf(c *call) *container.List[*call] {
	if c.stored.item.Fresh {
		return &p.fresh
	}
	return &p.backlog
}

// next returns nil if none is deferred.
func (p *pacer) next() *call {
	if p.backlog.Empty() || p.freshNext && !p.fresh.Empty() {
		return p.fresh.First()
	}
	return p.backlog.First()
}

// pace sends a delivery to the mailbox once there is room, or now if a request waits for its key.
func (h *host) pace(c *call, awaited bool) {
	p := &h.pacer
	p.mu.Lock()
	defer p.mu.Unlock()
	if awaited {
		h.sendToMailbox(c)
		return
	}
	c.stored.deferred = true
	p.listOf(c).Push(&c.link, c)
	h.fillMailbox()
}

// expedite sends a delivery to the mailbox if it is still deferred, because a request now waits for its key.
func (h *host) expedite(c *call) {
	h.pacer.mu.Lock()
	defer h.pacer.mu.Unlock()
	if c.stored.deferred {
		h.sendToMailbox(c)
	}
}

// dequeued notes that a delivery has left the mailbox.
func (h *host) dequeued() {
	h.pacer.mu.Lock()
	defer h.pacer.mu.Unlock()
	h.pacer.queued--
	h.fillMailbox()
}

// The caller of fillMailbox and sendToMailbox holds the pacer's mutex.

func (h *host) fillMailbox() {
	p, room := &h.pacer, deliveriesAhead+max(h.backlog()-int(h.stored.Load()), 0)
	for c := p.next(); c != nil && p.queued < room; c = p.next() {
		p.freshNext = !c.stored.item.Fresh
		h.sendToMailbox(c)
	}
}

func (h *host) sendToMailbox(c *call) {
	if c.stored.deferred {
		c.stored.deferred = false
		h.pacer.listOf(c).Remove(&c.link)
	}
	h.pacer.queued++
	h.port.Send(c, nil)
}
