package eventbus

import (
	std "context"
	"errors"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// laneTargets is the receivers of a receiver set that share a loop.
type laneTargets struct {
	receivers []*receiver
	all       *executor.Multicast
}

func (set *receiverSet) laneTargets() []laneTargets {
	if known := set.byLane.Load(); known != nil {
		return *known
	}
	ports := make([]*executor.Port, len(set.list))
	for i, r := range set.list {
		ports[i] = &r.port
	}
	groups, members := executor.Multicasts(ports)
	targets := make([]laneTargets, len(groups))
	for g := range groups {
		targets[g].all = groups[g]
		for _, i := range members[g] {
			targets[g].receivers = append(targets[g].receivers, set.list[i])
		}
	}
	set.byLane.Store(&targets)
	return targets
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
	err := r.broadcast(&m)
	if m.span != nil {
		telemetry.End(m.span, errorType(err), err)
	}
	if err != nil && (errors.Is(err, ErrType) || errors.Is(err, ErrTooLarge)) { // for the rest there are dead letters
		m.bus.countRefusal(t.name)
	}
	return err
}

// broadcast gives m to every receiver.
func (r *route) broadcast(m *outgoing) error {
	set := r.receivers.Load().seenBy(m.from)
	if set.reachesCluster(m) {
		return r.broadcastCluster(set, m)
	}
	if err := set.checkTypes(m); err != nil {
		return r.refuse(err)
	}
	if delivered, err := r.broadcastLocal(set, m); err != nil {
		return &Error{Address: r.name, Delivered: delivered, Err: err}
	}
	return nil
}

func (r *route) broadcastLocal(set *receiverSet, m *outgoing) (deliveredAny bool, err error) {
	delivered, full, replaced := 0, 0, 0
	for _, a := range set.laneTargets() {
		reserved := 0
		for reserved < len(a.receivers) && a.receivers[reserved].reserve() {
			reserved++
		}
		if reserved == len(a.receivers) {
			a.all.Send(m.body, m.env)
			delivered += reserved
			continue
		}
		for i, to := range a.receivers {
			switch {
			case i < reserved || to.reserve():
				to.port.Send(m.body, m.env)
				delivered++
			case !to.unrouted():
				full++
			case to.replaced.Load(): // since the receiver set was read, and its successor is not in this one
				replaced++
			}
		}
	}
	// Last, so that no hook runs between a reservation and its send.
	for range replaced {
		m.bus.deadLetter(r.name, m.body, errConsumerGone)
	}
	for range full {
		m.bus.deadLetter(r.name, m.body, ErrFull)
	}
	if full > 0 {
		err = ErrFull
	}
	return delivered > 0, err
}
