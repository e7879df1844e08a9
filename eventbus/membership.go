package eventbus

import (
	"cmp"
	"slices"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
)

// join puts a new receiver into routing. One whose instance is to replace a consumer of the same address
// stands by until its group takes over, so a replacement that fails to start has taken no traffic.
func (t *table) join(to *key, rc *receiver) error {
	t.mu.Lock()
	r := t.need(to)
	if err := cmp.Or(r.bodies.check("body", rc.types.body), r.replies.check("reply", rc.types.reply)); err != nil {
		t.mu.Unlock()
		return err
	}
	rc.route = r
	r.members++
	r.bodies.add(rc.types.body, 1)
	r.replies.add(rc.types.reply, 1)
	receivers := r.receivers.Load().list
	if rc.group.AtTakeOver(func(old, successor *core.Group) (takeOver func(), standsBy bool) {
		if !r.hasListedIn(old) {
			return nil, false
		}
		if first := r.standBy(rc, successor); first {
			takeOver = func() { t.takeOver(r, old, successor) }
		}
		return takeOver, true
	}) {
		r.publishReceivers(receivers)
	} else {
		t.list(rc, true)
		r.publishReceivers(append(receivers, rc))
	}
	t.mu.Unlock()
	r.retryWaitingSends()
	return nil
}

// takeOver swaps one group's receivers for another's in a single step, so that a published message
// reaches exactly one of the two. The old ones still take what senders had already chosen them for.
func (t *table) takeOver(r *route, old, successor *core.Group) {
	t.mu.Lock()
	t.collectFirst(r)
	var arriving []*receiver
	r.standingBy = slices.DeleteFunc(slices.Clone(r.standingBy), func(s standby) bool {
		if s.successor == successor {
			arriving = slices.DeleteFunc(slices.Clone(s.list), (*receiver).unrouted)
		}
		return s.successor == successor
	})
	for _, rc := range arriving {
		t.list(rc, true)
	}
	if len(arriving) > 0 {
		for _, rc := range r.receivers.Load().list {
			if rc.group.Within(old) && rc.listed {
				t.list(rc, false)
				rc.replaced.Store(true)
				t.retired.addLeaving(rc)
			}
		}
		r.publishReceivers(append(r.stillListed(), arriving...))
	}
	t.mu.Unlock()
	r.retryWaitingSends()
}

// leave takes a receiver out of routing. From then on it accepts nothing.
func (t *table) leave(rc *receiver) {
	r := rc.route
	t.mu.Lock()
	t.collectFirst(r)
	if rc.accepted.Or(unroutedBit)&unroutedBit != 0 {
		t.mu.Unlock()
		return
	}
	if !rc.replaced.Load() {
		t.retired.addLeaving(rc)
	}
	rc.watcherCount.Add(1) // so that whoever finishes its last message folds its counts, if this does not
	t.foldCounters(rc)
	r.bodies.add(rc.types.body, -1)
	r.replies.add(rc.types.reply, -1)
	receivers := r.receivers.Load().list
	if rc.listed {
		t.list(rc, false)
		r.departed++
		if 2*int(r.departed) >= len(receivers) {
			receivers = r.stillListed()
		}
	} else if !rc.replaced.Load() {
		r.dropStandby(rc.successor)
	}
	r.publishReceivers(receivers)
	r.members--
	if r.members == 0 {
		t.remove(r)
	}
	t.mu.Unlock()
	r.retryWaitingSends()
}

func (t *table) list(rc *receiver, listed bool) {
	rc.route.countListed(rc, listed)
	rc.listed = listed
	if listed {
		t.announce(rc, 1, windowOf(rc.capacity.Load()))
	} else {
		t.announce(rc, -1, -windowOf(rc.capacity.Load()))
	}
}

// setCapacity is for a receiver that a new life has claimed.
func (t *table) setCapacity(rc *receiver, capacity int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := rc.capacity.Swap(uint64(capacity)); rc.listed && old != uint64(capacity) {
		t.announce(rc, 0, windowOf(uint64(capacity))-windowOf(old))
	}
}

// windowOf returns a consumer's part of the credit that each other node gets.
func windowOf(capacity uint64) int { return int(min(capacity, defaultCapacity)) }

// announce changes what other nodes know of a receiver's address.
func (t *table) announce(rc *receiver, count, window int) {
	if rc.noRemote || t.cluster == nil {
		return
	}
	r := rc.route
	r.announced = cmp.Or(r.announced, new(packet.Consumers))
	all := r.announced
	all.Count, all.Window = all.Count+count, all.Window+window
	if rc.publishGroup != nil {
		g := all.Of(*rc.publishGroup)
		g.Name, g.Count, g.Window = *rc.publishGroup, g.Count+count, g.Window+window
		// A copy, because the cluster keeps the old one.
		all.Groups = slices.DeleteFunc(slices.Clone(all.Groups), func(other packet.Consumers) bool { return other.Name == g.Name })
		if g.Count > 0 {
			all.Groups = append(all.Groups, g)
		}
	}
	t.cluster.Announce(r.name, *all)
}

func (r *route) stillListed() []*receiver {
	r.departed = 0
	return slices.DeleteFunc(slices.Clone(r.receivers.Load().list), func(rc *receiver) bool { return !rc.listed })
}

func (r *route) publishReceivers(receivers []*receiver) {
	var sole *receiver
	if len(receivers) == 1 && len(r.standingBy)+len(r.remotes) == 0 {
		sole = receivers[0]
	}
	r.sole.Store(sole)
	set := &receiverSet{list: receivers, types: types{r.bodies.agreed, r.replies.agreed}}
	if len(r.standingBy)+len(r.remotes) > 0 {
		set.others = new(r.others)
	}
	r.receivers.Store(set)
}
