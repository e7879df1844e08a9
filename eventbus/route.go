package eventbus

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
)

// route is the consumers of one address. Senders read it without a lock.
type route struct {
	key
	sole     atomic.Pointer[receiver] // the roster's only receiver, if it has just one
	next     atomic.Pointer[route]    // in its bucket of the table
	roster   atomic.Pointer[roster]
	turn     atomic.Uint64 // whose turn it is, with several consumers
	waiting  atomic.Int32  // the length of line
	wideTurn atomic.Uint32 // whose turn it is among nodes

	// The table's mutex guards these.
	members   int32 // in the roster or standing by
	departed  int32 // closed, and still in the roster
	announced int32 // listed, and not hidden from other nodes
	others
	bodies, replies typeTally
	tally           *tally // nil until something needs counting

	mu   sync.Mutex
	line core.List[*waitingSend]
}

// others are the consumers of an address that are not in this node's rotation.
type others struct {
	standingBy []*receiver
	remotes    []remoteConsumers
}

// roster is a route's receivers at one moment. It never changes, except that a later roster may use the
// rest of its array. Closed receivers stay in it until they are half, so that a change costs the same at any size.
type roster struct {
	receivers []*receiver
	others    *others                    // nil if there are none
	audiences atomic.Pointer[[]audience] // worked out by the first publish
	shape     shape                      // what the typed ones agree on
}

// seenBy returns the roster for a sender. A replacement that is starting talks to its own consumers.
func (ro *roster) seenBy(from *core.Context) *roster {
	if ro.others == nil {
		return ro
	}
	var own []*receiver
	for _, rc := range ro.others.standingBy {
		if from != nil && from.Group().Within(rc.successor) {
			own = append(own, rc)
		}
	}
	if own == nil {
		return ro
	}
	return &roster{receivers: own, shape: ro.shape}
}

func (ro *roster) checkTypes(m *outgoing) error {
	if want := ro.shape.body; want != m.kind && want != nil {
		if m.kind != untyped {
			return mismatch("body", want, m.kind.String())
		}
		if !want.holds(m.body) {
			return mismatch("body", want, fmt.Sprintf("%T", m.body))
		}
	}
	if want := ro.shape.reply; m.reply != nil && want != m.reply && want != nil && m.reply != untyped {
		return mismatch("reply", want, m.reply.String())
	}
	return nil
}

// goesWide reports whether m may go to another node.
func (ro *roster) goesWide(m *outgoing) bool {
	return ro.others != nil && len(ro.others.remotes) > 0 && !m.localOnly
}

// offer gives m to the next consumer that has room.
func (r *route) offer(m *outgoing) error {
	if ro := r.roster.Load().seenBy(m.from); ro.goesWide(m) {
		return r.offerWidely(ro, m)
	}
	return r.offerHere(m)
}

func (r *route) offerHere(m *outgoing) error {
	for {
		current := r.roster.Load()
		ro := current.seenBy(m.from)
		if err := ro.checkTypes(m); err != nil {
			return err
		}
		refusal := ErrNoHandlers
		n := uint64(len(ro.receivers))
		// Each try takes a turn, which keeps the shares equal when some are passed over. Other senders
		// take turns too, so a second round goes by position, to be sure of trying every receiver.
		for try := uint64(0); try < 2*n; try++ {
			i := uint64(0)
			switch {
			case try >= n:
				i = try - n
			case n > 1:
				i = (r.turn.Add(1) - 1) % n
			}
			switch to := ro.receivers[i]; {
			case m.fromRemote && to.noRemote:
			case m.reply != nil && to.shape.reply == nil:
				if refusal == ErrNoHandlers && !to.unrouted() { //nolint:errorlint // it is the very value
					refusal = errOneWay
				}
			case to.reserve():
				to.port.Send(m.body, m.env)
				return nil
			case !to.unrouted():
				refusal = ErrFull
			}
		}
		if r.roster.Load() == current {
			return refusal
		}
	}
}
