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
// A delivery is deferred only while others are in the mailbox. Each of those leaves it through dequeued, even once
// the host has ended, and that lets the next ones in. So none is left waiting.
type pacer struct {
	mu       sync.Mutex // taken after any shard's
	queued   int        // in the mailbox
	deferred container.List[*call]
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
	p.deferred.Push(&c.link, c)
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
	for p.queued < room && !p.deferred.Empty() {
		h.sendToMailbox(p.deferred.First())
	}
}

func (h *host) sendToMailbox(c *call) {
	if c.stored.deferred {
		c.stored.deferred = false
		h.pacer.deferred.Remove(&c.link)
	}
	h.pacer.queued++
	h.port.Send(c, nil)
}
