package executor

import (
	"sync"
	"sync/atomic"
)

const (
	burstItems    = 31 // with its header, a burst just fills one of the allocator's sizes
	minBurstPorts = 4  // with fewer it saves nothing
	sealed        = 1 << 31
)

// Multicast is ports that are sent the same tasks.
type Multicast struct {
	ports []*Port

	mu      sync.Mutex // serialises senders
	growing *burst
}

// burst is messages that a multicast's ports get one after another, with nothing in between. Each mailbox
// queues the burst as one task and reads it in place, so adding a message to it touches no mailbox.
//
// It grows only while it is the last task in the inbox of every one of them. A mailbox seals it before it takes
// its inbox or anything else is put there, and a message counts as added only if size was still not sealed.
type burst struct {
	size    atomic.Uint32 // how many items there are, and the bit sealed
	readers atomic.Int32  // the mailboxes that have not read to the end
	from    *Multicast
	items   [burstItems]struct{ body, meta any }
}

var spareBursts = sync.Pool{New: func() any { return new(burst) }}

// NewMulticast keeps ports, none of which may be urgent.
func NewMulticast(ports []*Port) *Multicast { return &Multicast{ports: ports} }

// Send is Port.Send for every port.
func (m *Multicast) Send(body, meta any) {
	if len(m.ports) < minBurstPorts || m.ports[0].box.state.Load() == 0 { // too few ports, or their mailboxes keep up
		for _, p := range m.ports {
			p.Send(body, meta)
		}
		return
	}
	var from *Lane
	if f := Current(); f != nil {
		from = f.lane
		from.sent += uint64(len(m.ports))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.growing != nil && m.growing.add(body, meta) {
		return
	}
	b := spareBursts.Get().(*burst)
	b.from, b.items[0].body, b.items[0].meta, m.growing = m, body, meta, b
	b.readers.Store(int32(len(m.ports)))
	b.size.Store(1)
	for _, p := range m.ports {
		p.box.mu.Lock()
		p.box.addToInbox(from, p, nil, b, b)
	}
}

// add reports false if the burst is full or sealed. The caller holds the multicast's mutex.
func (b *burst) add(body, meta any) bool {
	n := b.size.Load()
	if n >= burstItems {
		return false
	}
	b.items[n].body, b.items[n].meta = body, meta
	return b.size.CompareAndSwap(n, n+1)
}

// seal does nothing to nil.
func (b *burst) seal() {
	if b != nil && b.size.Load()&sealed == 0 {
		b.size.Or(sealed)
	}
}

// readBurst moves the next task of the burst that is being read into t.
func (m *Mailbox) readBurst(t *Task) {
	b := m.burst
	item := &b.items[m.burstAt]
	t.port, t.body, t.meta = m.burstPort, item.body, item.meta
	m.burstAt++
	if uint32(m.burstAt) < b.size.Load()&^sealed {
		return
	}
	m.burst, m.burstPort, m.burstAt = nil, nil, 0
	if b.readers.Add(-1) == 0 {
		b.recycle()
	}
}

func (b *burst) recycle() {
	m := b.from
	m.mu.Lock()
	if m.growing == b {
		m.growing = nil
	}
	m.mu.Unlock()
	clear(b.items[:])
	b.from = nil
	spareBursts.Put(b)
}
