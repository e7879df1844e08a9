package eventbus

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
)

// route is the consumers of one address. Senders read it without a lock.
type route struct {
	key
	sole      atomic.Pointer[receiver] // the receiver set's only receiver, if it has just one
	next      atomic.Pointer[route]    // in its bucket of the table
	receivers atomic.Pointer[receiverSet]
	turn      atomic.Uint32 // whose turn it is, with several consumers
	waiting   atomic.Int32  // how many sends are in lines
	nodeTurn  atomic.Uint32 // whose turn it is among nodes

	// The table's mutex guards these.
	members   int32  // in the receiver set or standing by
	departed  int32  // closed, and still in the receiver set
	collected uint32 // the number of the last collection that has counted it
	others
	listedIn        map[*core.Group]int // see hasListedIn; nil until that is asked
	bodies, replies agreedType
	counters        *addressCounters  // nil until something needs counting
	announced       *packet.Consumers // those that are listed and not hidden from other nodes; nil outside a cluster

	mu    sync.Mutex
	lines *waitingLines // nil until a send waits
}

// others are the consumers of an address that are not in this node's rotation.
type others struct {
	standingBy []standby
	remotes    []remoteConsumers
}

// standby is the receivers of one replacement that is starting. Like a receiverSet's, its list keeps closed
// receivers until they are half.
type standby struct {
	successor *core.Group
	list      []*receiver
	departed  int
}

// receiverSet is a route's receivers at one moment. It never changes, except that a later receiver set may use the
// rest of its array. Closed receivers stay in it until they are half, so that a change costs the same at any size.
type receiverSet struct {
	list     []*receiver
	others   *others                  // nil if there are none
	audience atomic.Pointer[audience] // worked out by the first publish
	types    types                    // what the typed ones agree on
}

// seenBy returns the receiver set for a sender. A replacement that is starting talks to its own consumers.
func (set *receiverSet) seenBy(from *core.Context) *receiverSet {
	if set.others == nil || from == nil {
		return set
	}
	var own []*receiver
	for _, s := range set.others.standingBy {
		if !from.Group().Within(s.successor) {
			continue
		} else if own == nil {
			own = s.list
		} else {
			own = slices.Concat(own, s.list)
		}
	}
	if own == nil {
		return set
	}
	return &receiverSet{list: own, types: set.types}
}

func (set *receiverSet) checkTypes(m *outgoing) error {
	if want := set.types.body; want != m.kind && want != nil {
		if m.kind != untyped {
			return mismatch("body", want, m.kind.String())
		}
		if !want.holds(m.body) {
			return mismatch("body", want, fmt.Sprintf("%T", m.body))
		}
	}
	if want := set.types.reply; m.reply != nil && want != m.reply && want != nil && m.reply != untyped {
		return mismatch("reply", want, m.reply.String())
	}
	return nil
}

// reachesCluster reports whether m may go to another node.
func (set *receiverSet) reachesCluster(m *outgoing) bool {
	return set.others != nil && len(set.others.remotes) > 0 && !m.localOnly
}

// offer gives m to the next consumer that has room: of its group, if it has one. A consumer whose instance is
// restarting, or whose node is silent, gets it only if there is no other that could.
func (r *route) offer(m *outgoing) error {
	m.passedOver = false
	err := r.offerAnywhere(m, false)
	if err != nil && m.passedOver {
		return r.offerAnywhere(m, true)
	}
	return err
}

func (r *route) offerAnywhere(m *outgoing, lastResort bool) error {
	if set := r.receivers.Load().seenBy(m.from); set.reachesCluster(m) {
		return r.offerCluster(set, m, lastResort)
	}
	return r.offerLocal(m, lastResort)
}

func (r *route) offerLocal(m *outgoing, lastResort bool) error {
	for {
		current := r.receivers.Load()
		set := current.seenBy(m.from)
		if err := set.checkTypes(m); err != nil {
			return err
		}
		refusal := ErrNoHandlers
		list, turn := set.list, &r.turn
		if m.group != "" {
			g := set.audienceOf().group(m.group)
			list, turn = g.list, &g.turn
		}
		n := uint64(len(list))
		// Each try takes a turn, which keeps the shares equal when some are passed over. Other senders
		// take turns too, so a second round goes by position, to be sure of trying every receiver.
		for try := uint64(0); try < 2*n; try++ {
			i := uint64(0)
			switch {
			case try >= n:
				i = try - n
			case n > 1:
				i = uint64(turn.Add(1)-1) % n
			}
			switch to := list[i]; {
			case m.fromRemote && to.noRemote:
			case m.reply != nil && to.types.reply == nil:
				if refusal == ErrNoHandlers && !to.unrouted() { //nolint:errorlint // it is the very value
					refusal = errOneWay
				}
			case m.mayWait && to.port.WaitsForCaller():
				if refusal == ErrNoHandlers && !to.unrouted() { //nolint:errorlint // as above
					refusal = errOwnRequest
				}
			case m.place != 0 && m.fromRemote && !to.unrouted() && r.lines.awaitsPublish(to, m):
				refusal = ErrFull
			case to.port.Held() && !lastResort:
				m.passedOver = true
			case to.reserve():
				if m.reply != nil {
					m.env.request.race.State.Or(queued)
				}
				to.port.Send(m.body, m.env)
				return nil
			case !to.unrouted():
				refusal = ErrFull
			}
		}
		if r.receivers.Load() == current {
			return refusal
		}
	}
}
