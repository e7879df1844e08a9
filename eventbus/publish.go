package eventbus

import (
	"cmp"
	std "context"
	"errors"
)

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

// broadcast gives m to each other node that has consumers in no group, to those here, and to one of each group.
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
		nodes = set.audienceOf().nodes
	}
	for _, remote := range nodes {
		err := m.bus.remote.send(r, remote, m)
		if errors.Is(err, ErrTooLarge) && !m.delivered {
			return err
		} else if !errors.Is(err, ErrNoHandlers) { // that is when its last consumer has just closed
			m.note(err)
		}
	}
	a, full := r.sendToUngrouped(set, m)
	for range full { // only now, so that no hook runs between a reservation and its send
		m.note(ErrFull)
	}
	for _, g := range a.groups {
		m.group = g.name
		if err := r.offer(m); !errors.Is(err, ErrNoHandlers) { // as above
			m.note(err)
		}
	}
	return m.missed
}

// note records how one copy of a publish went.
func (m *outgoing) note(err error) {
	if err == nil {
		m.delivered = true
		return
	}
	m.missed = cmp.Or(m.missed, err)
	m.bus.deadLetter(m.to.name, m.body, err)
}

// sendToUngrouped returns the audience that it used, and how many of that were full. It reserves a place with every
// receiver before it sends to any. If one has been replaced and has left since set was read, it starts again with
// the successors, so exactly one generation gets the message.
func (r *route) sendToUngrouped(set *receiverSet, m *outgoing) (a *audience, full int) {
	a = set.audienceOf()
	var missed []int // indexes, in order
	for i := 0; i < len(a.ungrouped); i++ {
		switch to := a.ungrouped[i]; {
		case m.fromRemote && to.noRemote:
		case to.reserve():
			continue
		case !to.unrouted():
			full++
		case to.replaced.Load():
			eachBut(a.ungrouped[:i], missed, (*receiver).unreserve)
			a, missed, full, i = r.receivers.Load().seenBy(m.from).audienceOf(), nil, 0, -1
			continue
		}
		missed = append(missed, i)
	}
	if missed == nil {
		a.ports.Send(m.body, m.env)
	} else {
		eachBut(a.ungrouped, missed, func(to *receiver) { to.port.Send(m.body, m.env) })
	}
	m.delivered = m.delivered || len(missed) < len(a.ungrouped)
	return a, full
}

// eachBut visits the receivers, except for those at the indexes given.
func eachBut(receivers []*receiver, except []int, visit func(*receiver)) {
	for i, rc := range receivers {
		if len(except) > 0 && except[0] == i {
			except = except[1:]
		} else {
			visit(rc)
		}
	}
}
