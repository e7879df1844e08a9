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

func (r *route) broadcastLocal(set *receiverSet, m *outgoing) error {
	reserved := 0
	for reserved < len(set.list) && set.list[reserved].reserve() {
		reserved++
	}
	if reserved == len(set.list) {
		set.ports().Send(m.body, m.env)
		m.delivered = m.delivered || reserved > 0
		return nil
	}
	full, replaced := 0, 0
	for i, to := range set.list {
		switch {
		case i < reserved || to.reserve():
			to.port.Send(m.body, m.env)
			m.delivered = true
		case !to.unrouted():
			full++
		case to.replaced.Load(): // since the set was read, and its successor is not in this one
			replaced++
		}
	}
	// Last, so that no hook runs between a reservation and its send.
	for range replaced {
		m.bus.deadLetter(r.name, m.body, errConsumerGone)
	}
	for range full {
		m.bus.deadLetter(r.name, m.body, ErrFull)
	}
	if full == 0 {
		return nil
	}
	m.deadLettered = true
	return ErrFull
}
