package entity

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/wirev1"
)

const (
	// routeTick is how often a shard looks again at the calls that it holds.
	routeTick = 50 * time.Millisecond
	// maxRemoteBytes is how much of a kind's bodies may wait for other nodes.
	maxRemoteBytes = 256 << 20
	// lastOwnerWait is how long the answers of a shard's last owner are waited for, unless that has fallen silent.
	lastOwnerWait = time.Second
)

var errOwnerLost = fmt.Errorf("%w: the node that had the entity lost it before it answered", eventbus.ErrGone)

// route is where a shard's calls go, if the store is shared. The shard's mutex guards it.
//
// A call is accepted here, or sent to the owner, or held. Whether it can go on depends only on the state below and
// on whether a turn waits for it or its key is busy, and each change of that state routes the held calls, oldest first. So no call
// overtakes an earlier one of its sort. None goes to a new owner until the old one has answered all that it was sent,
// or lastOwnerWait has passed.
type route struct {
	epoch    uint64
	owner    records.Member
	movedAt  timer.Instant
	learned  uint64             // the time of this node's stamps as it learned of the epoch
	promised bool               // the record names another node as the next owner
	lease    *storeclient.Lease // under which this node has it, or last had

	accepted int // calls that have not ended here
	drain    drain

	calls     uint64 // numbered so far
	held      container.List[*call]
	unsorted  bool             // calls have come back, and are among the held out of order
	sent      map[uint64]*call // by number
	sentTo    string
	sentEpoch uint64
	rejects   rejection
	stalled   bool // the owner could not be reached a moment ago
	posted    bool // mail has been, or was to be, which each later owner must look for
	timer     timer.Entry
	ticking   bool
}

// rejection is which calls the owner turns away in this epoch.
type rejection uint8

const (
	rejectsNone rejection = iota
	rejectsMost           // but those that turns wait for
	rejectsAll
)

// remote is what a call has if it may go to another node, or has come from one.
type remote struct {
	held, sent bool
	doubted    bool // an owner may have had it, and did not answer

	// A call from another node has these.
	node      string
	id, epoch uint64
	chain     []*wirev1.EntityKey
	sender    string // empty if that node names none
}

// awaited reports whether a turn waits for the call.
func (c *call) awaited() bool { return c.parent != nil || c.relayed && len(c.remote.chain) > 0 }

// The caller of each method below holds the shard's mutex, unless that says otherwise.

// submitRouted is submit for a shard that has a route.
func (s *shard) submitRouted(c *call) error {
	s.route.calls++
	c.number = s.route.calls
	if done, err := s.tryRoute(c, true); done {
		return err
	}
	if err := s.kind.checkRemoteRoom(); err != nil {
		return err
	}
	s.hold(c)
	if s.state() == elsewhere && s.route.owner == (records.Member{}) {
		s.kind.placement.Wake()
	}
	return nil
}

func (k *kind) checkRemoteRoom() error {
	if k.remoteCalls.Count() >= maxHostCalls || k.remoteBytes.Load() > maxRemoteBytes {
		return fmt.Errorf("%w: %d calls or %d MiB wait for other nodes", eventbus.ErrFull, maxHostCalls, maxRemoteBytes>>20)
	}
	return nil
}

// tryRoute accepts, sends, turns away or refuses a call, and reports false if it has to be held. isNew is as
// for enqueue.
func (s *shard) tryRoute(c *call, isNew bool) (done bool, _ error) {
	r, state := s.route, s.state()
	admits := state == owned || state == draining && s.letsIn(c)
	if c.relayed {
		switch epoch := c.remote.epoch; {
		case epoch > r.epoch:
			return false, nil
		case epoch < r.epoch || state == elsewhere || state == drained || state == draining && r.drain.strict && !c.awaited():
			c.turnAway()
			return true, nil
		case admits && !c.awaited() && s.kind.rt.Closing() && s.kind.placement.Alone(): // other nodes' calls are intake too
			return true, errNoHost
		}
	} else if len(r.sent) > 0 && r.sentEpoch != r.epoch {
		return false, nil
	} else if state == elsewhere {
		return s.forward(c, isNew)
	}
	if !admits {
		return false, nil
	}
	return true, s.enqueue(c, isNew)
}

// countRemote counts a call as held or sent, or no longer so.
func (s *shard) countRemote(c *call, sign int) {
	s.kind.remoteBytes.Add(int64(sign * len(c.body.data)))
	switch {
	case c.isWatch():
		s.kind.remoteWatches.Add(int64(sign))
	case sign > 0:
		s.kind.remoteCalls.Add(1)
	default:
		s.kind.remoteCalls.Done()
	}
}

func (s *shard) hold(c *call) {
	r := s.route
	if c.remote == nil {
		c.remote = new(remote)
	}
	r.unsorted = r.unsorted || c.number != r.calls
	c.remote.held = true
	r.held.Push(&c.link, c)
	s.countRemote(c, 1)
	s.tickIn(routeTick)
}

func (s *shard) unhold(c *call) {
	c.remote.held = false
	s.route.held.Remove(&c.link)
	s.countRemote(c, -1)
}

// fail ends a call that is in no list.
func (s *shard) fail(c *call, cause error) {
	c.turn.err = cause
	s.answers.Push(&c.link, c)
}

func (s *shard) routeHeld() {
	calls := slices.Collect(s.route.held.All())
	if s.route.unsorted {
		slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.number, b.number) })
	}
	s.kind.remoteCalls.Add(1) // so that the count does not touch zero in between
	defer s.kind.remoteCalls.Done()
	for _, c := range calls {
		s.unhold(c)
		if done, err := s.tryRoute(c, false); !done {
			s.hold(c)
		} else if err != nil {
			s.fail(c, err)
		}
	}
	s.route.unsorted = false
	if len(s.route.sent) > 0 && s.route.sentEpoch != s.route.epoch {
		s.tickIn(routeTick)
	}
}

// failHeld takes the mutex, and fails this node's own calls that were made by then.
func (s *shard) failHeld(madeBy timer.Instant, cause error) {
	s.mu.Lock()
	defer s.unlockAndAnswer()
	for c := range s.route.held.All() {
		if c.asked <= madeBy && !c.relayed {
			s.unhold(c)
			s.fail(c, cause)
		}
	}
}

// tickIn has the shard look at what it holds. While it drains, that is no later than the next admission.
func (s *shard) tickIn(d time.Duration) {
	r := s.route
	if r.ticking && d > 0 {
		return
	}
	at := s.kind.rt.Now().Add(d)
	if s.state() == draining {
		at = min(at, r.drain.admitAt)
	}
	s.kind.timers.Clear(&r.timer)
	r.ticking = s.kind.timers.Set(&r.timer, at, (*routeTimer)(s))
}

// routeTimer is a shard as the handler of its route's timer.
type routeTimer shard

func (t *routeTimer) OnTimer(closed error) {
	s := (*shard)(t)
	s.mu.Lock()
	defer s.unlockAndAnswer()
	r, now := s.route, s.kind.rt.Now()
	for c := range r.held.All() {
		if closed != nil && !c.relayed {
			s.unhold(c)
			s.fail(c, errSenderGone)
		} else if c.op == opSend && !c.relayed && now >= c.race.Deadline { // which has no timer of its own
			s.unhold(c)
			s.fail(c, eventbus.ErrTimeout)
		}
	}
	if closed != nil {
		return
	}
	if len(r.sent) > 0 && r.sentEpoch != r.epoch && (now >= r.movedAt.Add(lastOwnerWait) || s.kind.peers.Silent(r.sentTo)) {
		s.interrupt(errOwnerLost)
	}
	r.ticking = false
	r.stalled = false
	if s.state() == draining {
		s.tickDrain(now)
	} else {
		s.routeHeld()
	}
	if !r.held.Empty() {
		s.kind.placement.WakeSoon()
	}
}
