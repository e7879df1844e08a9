package executor

// Multicast is ports of one lane that are sent the same task. The task crosses to that lane once.
type Multicast struct {
	entry         Port
	ports         []*Port
	sharesMailbox bool // two ports do, so a burst would change their order
}

// Multicasts groups ports by their lanes, keeping their order within each. It returns, for each group,
// the indexes of its ports.
func Multicasts(ports []*Port) (groups []*Multicast, members [][]int) {
	groupOf, seen := map[*Lane]int{}, map[*Mailbox]bool{}
	for i, p := range ports {
		g, ok := groupOf[p.lane]
		if !ok {
			g, groupOf[p.lane] = len(groups), len(groups)
			m := &Multicast{}
			m.entry.lane, m.entry.traits, m.entry.handler = p.lane, multicast, multicastHandler{Multicast: m}
			groups, members = append(groups, m), append(members, nil)
		}
		groups[g].sharesMailbox = groups[g].sharesMailbox || seen[p.box]
		seen[p.box] = true
		groups[g].ports, members[g] = append(groups[g].ports, p), append(members[g], i)
	}
	return groups, members
}

// multicastHandler only leads from the entry back to the group. Its tasks are queued, never run.
type multicastHandler struct {
	Handler
	*Multicast
}

// Send is Port.Send for every port.
func (m *Multicast) Send(body, meta any) { m.entry.Send(body, meta) }

// burst is messages that a multicast's ports get one after another, with nothing in between. Each mailbox
// queues the burst as one task and reads it in place, so it costs one entry a message however many read it.
// The holder of the lane owns it.
type burst struct {
	items   []burstItem
	readers int  // mailboxes that have not read to the end
	begun   bool // one has started, so it can no longer grow
	next    *burst
}

type burstItem struct{ body, meta any }

const maxBurst = 256

// bursts is a lane's state for them.
type bursts struct {
	last       *Multicast // of the newest task queued, if Lane.enqueued is still enqueuedAt
	growing    *burst
	enqueuedAt uint64
	free       *burst
}

func (l *Lane) enqueueAll(entry *Port, body, meta any) {
	m, s := entry.handler.(multicastHandler).Multicast, &l.bursts
	follows := s.last == m && s.enqueuedAt == l.enqueued && !m.sharesMailbox && len(m.ports) > 1
	if b := s.growing; follows && b != nil && !b.begun && len(b.items) < maxBurst {
		b.items = append(b.items, burstItem{body, meta})
		return
	}
	s.growing = nil
	if follows {
		b := s.free
		if b == nil {
			b = new(burst)
		}
		s.free, s.growing = b.next, b
		*b = burst{items: append(b.items, burstItem{body, meta}), readers: len(m.ports)}
		body, meta = nil, b
	}
	for _, p := range m.ports {
		l.enqueue(p, body, meta)
	}
	s.last, s.enqueuedAt = m, l.enqueued
}

// readBurst moves the next task of the burst at the head of box into t.
func (l *Lane) readBurst(box *Mailbox, t *Task) {
	b, s := box.burst, &l.bursts
	item := &b.items[box.burstAt]
	t.port, t.body, t.meta = box.burstPort, item.body, item.meta
	if box.burstAt++; int(box.burstAt) < len(b.items) {
		return
	}
	box.burst, box.burstPort, box.burstAt = nil, nil, 0
	if b.readers--; b.readers == 0 {
		clear(b.items)
		b.items, b.next, s.free = b.items[:0], s.free, b
	}
}
