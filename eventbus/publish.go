package eventbus

import (
	"cmp"
	std "context"
	"errors"

	"github.com/vertigo/vertigo/internal/executor"
)

// ports returns the way to send to every receiver at once.
func (set *receiverSet) ports() *executor.Multicast {
	if set.multicast.Load() == nil {
		ports := make([]*executor.Port, len(set.list))
		for i, r := range set.list {
			ports[i] = &r.port
		}
		set.multicast.CompareAndSwap(nil, executor.NewMulticast(ports))
	}
	return set.multicast.Load()
}

func (t *target) publish(ctx std.Context, body any, opts []SendOption) error {
	m := outgoing{to: t.key, kind: t.types.body, body: body, env: plainPublished}
	if err := m.open(ctx, Published, opts); err != nil {
		return m.close(err)
	}
	r := m.bus.routes.find(&t.key)
	if r == nil {
		return m.close(t.validate())
	}
	return m.close(r.broadcast(&m))
}

// broadcast gives m once to each node that has consumers, and then to every receiver here.
func (r *route) broadcast(m *outgoing) error {
	set := r.receivers.Load().seenBy(m.from)
	if err := set.checkTypes(m); err != nil {
		return err
	}
	var nodes []remoteConsumers
	if set.reachesCluster(m) {
		if err := m.encode(); err != nil {
			return err
		}
		nodes = set.others.remotes
	}
	var missed error
	for _, remote := range nodes {
		switch err := m.bus.remote.send(r, remote.node, m); {
		case err == nil:
			m.delivered = true
		case errors.Is(err, ErrTooLarge) && !m.delivered:
			return err
		default:
			missed, m.deadLettered = err, true
			m.bus.deadLetter(r.name, m.body, err)
		}
	}
	return cmp.Or(missed, r.broadcastLocal(set, m))
}

// broadcastLocal reserves a place with every receiver before it sends to any. If one has been replaced and has left
// since set was read, it starts again with the successors, so exactly one generation gets the message.
func (r *route) broadcastLocal(set *receiverSet, m *outgoing) error {
	var missed []int // indexes, in order
	full := 0
	for i := 0; i < len(set.list); i++ {
		switch to := set.list[i]; {
		case m.fromRemote && to.noRemote:
		case to.reserve():
			continue
		case !to.unrouted():
			full++
		case to.replaced.Load():
			set.eachBut(i, missed, (*receiver).unreserve)
			set, missed, full, i = r.receivers.Load().seenBy(m.from), nil, 0, -1
			continue
		}
		missed = append(missed, i)
	}
	if missed == nil {
		set.ports().Send(m.body, m.env)
	} else {
		set.eachBut(len(set.list), missed, func(to *receiver) { to.port.Send(m.body, m.env) })
	}
	if m.delivered = m.delivered || len(missed) < len(set.list); full == 0 {
		return nil
	}
	for range full { // last, so that no hook runs between a reservation and its send
		m.bus.deadLetter(r.name, m.body, ErrFull)
	}
	m.deadLettered = true
	return ErrFull
}

// eachBut visits the first n receivers, except for those at the indexes given.
func (set *receiverSet) eachBut(n int, except []int, visit func(*receiver)) {
	for i, rc := range set.list[:n] {
		if len(except) > 0 && except[0] == i {
			except = except[1:]
		} else {
			visit(rc)
		}
	}
}
