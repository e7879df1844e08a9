package peers

import (
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
)

// Failures converts errors to and from the form in which they cross nodes.
type Failures interface {
	FailureOf(err error, delivered bool) *packet.Failure
	ErrorOf(*packet.Failure) error
}

// Join attaches a runtime to its cluster. The bus is given all that arrives, except what is for the runtime's Peers.
func Join(rt *core.Runtime, bus packet.LocalBus, failures Failures) error {
	p := Of(rt)
	p.Failures = failures
	return p.Attach(rt, dispatcher{bus, p})
}

// dispatcher stands between a link and the bus, so that neither need know who else uses the link.
type dispatcher struct {
	packet.LocalBus
	peers *Peers
}

func (d dispatcher) Receive(node string, p *packet.Packet) bool {
	if p.Kind != packet.EntityPacket {
		return d.LocalBus.Receive(node, p)
	}
	if p.ID != 0 && p.Timeout <= 0 {
		return false
	}
	for _, receive := range d.peers.Receivers.List() {
		(*receive)(node, p)
	}
	return true
}

func (d dispatcher) SetRemote(node, address string, consumers packet.Consumers) bool {
	return d.peers.NoteAddress(node, address, consumers.Count > 0) || d.LocalBus.SetRemote(node, address, consumers)
}

func (d dispatcher) Interrupt(node string, cause error) {
	d.LocalBus.Interrupt(node, cause)
	for _, tell := range d.peers.Interruptions.List() {
		(*tell)(node, cause)
	}
}
