package eventbus

import (
	"iter"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

// collectBatch is how many buckets a collection reads each time that it holds the table's mutex.
const collectBatch = 256

// collection is one reading of every address's counts. It lets go of the table's mutex between batches, so it holds
// up no sender. Counts move between routes, leaving receivers and retired counters meanwhile, and are still each
// read once: what is on no route is read at the start, a route made later is left out, and whoever is about to
// move counts to or from an older route has that read first. The table's mutex guards it.
type collection struct {
	addresses []stats.Address
	mailboxes []mailboxStats
}

type mailboxStats struct {
	port *executor.Port
	stats.Mailbox
}

func (t *table) collect(into *core.Collection) {
	into.Consumers = t.consumers
	t.collecting.Lock()
	defer t.collecting.Unlock()
	t.mu.Lock()
	c := new(collection)
	t.collection = c
	t.collections++
	unrouted := c.readUnrouted(&t.retired)
	buckets := *t.buckets.Load()
	t.mu.Unlock()

	var batch collection
	for first := 0; first < len(buckets); first += collectBatch {
		last := min(first+collectBatch, len(buckets))
		t.mu.Lock()
		for i := first; i < last; i++ {
			for r := buckets[i].Load(); r != nil; r = r.next.Load() {
				t.collectFirst(r)
			}
		}
		batch, *c = *c, (collection{batch.addresses[:0], batch.mailboxes[:0]})
		if last == len(buckets) {
			t.collection = nil
			t.fit()
		}
		t.mu.Unlock()
		for _, address := range batch.addresses {
			address.Add(unrouted[address.Name])
			delete(unrouted, address.Name)
			into.EachAddress(address)
		}
		for _, box := range batch.mailboxes {
			into.AddMailbox(box.port, box.Mailbox)
		}
	}
	for name, address := range unrouted {
		address.Name = name
		into.EachAddress(address)
	}
}

func (c *collection) readUnrouted(retired *retiredCounters) map[string]stats.Address {
	sums := make(map[string]stats.Address, len(retired.byName))
	for name, counters := range retired.byName {
		sums[name] = counters.stats()
	}
	if retired.rest != (addressCounters{}) {
		sums[""] = retired.rest.stats()
	}
	for rc := range retired.leaving.All() {
		sum := sums[rc.route.name]
		c.readReceiver(rc, &sum)
		sums[rc.route.name] = sum
	}
	return sums
}

// collectFirst reads a route for the collection that is under way, if that has yet to. The caller holds mu.
func (t *table) collectFirst(r *route) {
	c := t.collection
	if c == nil || r.collected == t.collections {
		return
	}
	r.collected = t.collections
	sum := stats.Address{Name: r.name}
	if r.counters != nil {
		sum = r.counters.stats()
	}
	read := func(receivers []*receiver) {
		for _, rc := range receivers {
			if !rc.unrouted() {
				sum.Consumers++
				c.readReceiver(rc, &sum)
			}
		}
	}
	read(r.receivers.Load().list)
	for _, s := range r.standingBy {
		read(s.list)
	}
	for _, remote := range r.remotes {
		sum.RemoteConsumers += remote.Count
	}
	c.addresses = append(c.addresses, sum)
}

func (c *collection) readReceiver(rc *receiver, into *stats.Address) {
	finished := rc.finished.Load() // first, so that it is never ahead
	accepted := rc.acceptedSoFar()
	into.Add(stats.Address{Sent: accepted, Handled: finished, Backlog: int(accepted - finished)})
	if accepted > 0 {
		c.mailboxes = append(c.mailboxes, mailboxStats{&rc.port, stats.Mailbox{Backlog: int(accepted - finished), Finished: finished}})
	}
}

// consumers is core.Collection.Consumers.
func (t *table) consumers(address string) iter.Seq2[*executor.Mailbox, bool] {
	return func(yield func(*executor.Mailbox, bool) bool) {
		to := newTarget(address, types{})
		r := t.find(&to.key)
		if r == nil {
			return
		}
		for _, rc := range r.receivers.Load().list {
			finished := rc.finished.Load() // first, so that it is never ahead
			if !rc.unrouted() && !yield(rc.port.Mailbox(), rc.acceptedSoFar()-finished >= rc.capacity.Load()) {
				return
			}
		}
	}
}
