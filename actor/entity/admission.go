package entity

import (
	"github.com/vertigo/vertigo/internal/reply"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// While the store is the bottleneck, a call waits at its host's gate before its turn begins. It keeps its key and its
// place in the pacer, as if it were still in the mailbox, and it always leaves the gate by way of the mailbox. If too
// little of its time is left by then, findHandler refuses it.

// admit reports whether the call's turn may begin. If not, the call is no longer the caller's.
func (h *host) admit(c *call) bool {
	client := h.kind.client
	if h.kind.volatile || c.ticket == nil && !client.Congested() {
		return true
	}
	if c.ticket != nil && c.shard.state() == elsewhere && !c.race.Has(reply.Ended) { // the lease was lost as it waited
		h.putBack(c)
		return false
	}
	if h.skipsGate(c) || h.hasNoTurnFor(c) {
		return true
	}
	if c.ticket == nil {
		c.ticket = &storeclient.Ticket{Gate: &h.gate, Resume: func() { h.port.Send(c, nil) }}
	}
	ticket := c.ticket
	recall := func() { client.Recall(ticket) }
	c.onAbort.Store(&recall)
	isStored := c.isStored()
	if client.Enter(ticket) {
		return true
	}
	if !h.runs() || c.race.Has(reply.Ended) || isStored && !h.delivers() { // it has missed the recall for that
		recall()
	}
	return false
}

// skipsGate reports whether the call will write nothing, or is part of a turn that has been admitted.
func (h *host) skipsGate(c *call) bool {
	if c.op == opRequest {
		found := h.handlers[c.to.method]
		if found == nil || found.view {
			return true
		}
	}
	caller := c.parent
	if caller != nil {
		return !caller.host.kind.volatile && !caller.handler.view
	}
	return c.awaited()
}

// hasNoTurnFor reports whether the call will end without reaching its handler.
func (h *host) hasNoTurnFor(c *call) bool {
	if c.isStored() {
		return !h.delivers() || c.shard.state() != owned // or it is one of the few that a stop or a move waits for
	}
	return c.race.Has(reply.Ended)
}

// putBack returns a call that cannot begin here to its queue.
func (h *host) putBack(c *call) {
	ticket := c.ticket
	c.ticket = nil
	c.shard.putBack(c)
	h.leaveGate(ticket)
}

// leaveGate takes nil for a call that has needed no ticket.
func (h *host) leaveGate(ticket *storeclient.Ticket) {
	if ticket != nil {
		h.kind.client.Leave(ticket)
	}
}

// recallWaiting has the calls at the gate look at their host again, since its state has changed.
func (h *host) recallWaiting() {
	if !h.kind.volatile {
		h.kind.client.RecallAll(&h.gate)
	}
}
