package cluster

import (
	"context"
	"maps"
	"math"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// directory is this node's addresses as others should know them. Each node is the one authority on its own,
// so there is nothing to agree on: it sends changes, and the whole when asked. The link's mutex guards it.
type directory struct {
	consumers map[string]int
	version   uint64
	withdrawn bool
	waiters   executor.WaitList[uint64] // by version, and in that order
}

func (l *link) Announce(address string, consumers int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := &l.directory
	if d.withdrawn {
		return
	}
	if d.consumers[address] = consumers; consumers == 0 {
		delete(d.consumers, address)
	}
	d.version++
	for _, p := range l.peers {
		p.changed[address] = true
		l.markDue(p)
	}
}

func (l *link) Withdraw() {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := &l.directory
	d.consumers, d.withdrawn, d.version = nil, true, d.version+1
	for _, p := range l.peers {
		p.sendTable = true
		l.markDue(p)
	}
}

func (l *link) AwaitAnnounced(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.directory.version <= l.knownVersion() {
		return nil
	}
	return l.directory.waiters.Wait(ctx, &l.mu, l.directory.version)
}

// releaseWaiters ends the waits that every peer has satisfied. The caller holds mu.
func (l *link) releaseWaiters() {
	if waiters := &l.directory.waiters; !waiters.Empty() {
		known := l.knownVersion()
		waiters.WakeWhile(func(version uint64) bool { return version <= known })
	}
}

// knownVersion returns the latest version that every live node has. With no connection no node is live, and
// they all get the table when it is back. The caller holds mu.
func (l *link) knownVersion() uint64 {
	known := uint64(math.MaxUint64)
	if l.stats.Connected && !l.leaving {
		for _, p := range l.peers {
			if known = min(known, p.acknowledged); p.version == 0 {
				return 0 // a joining node waits for the others' tables too
			}
		}
	}
	return known
}

// tableFor returns the parts of the table that a peer is due. The caller holds mu.
func (l *link) tableFor(p *peer) []*wirev1.Table {
	if !p.sendTable && len(p.changed) == 0 {
		return nil
	}
	addresses := maps.Keys(p.changed)
	if p.sendTable {
		addresses = maps.Keys(l.directory.consumers)
	}
	part, size := &wirev1.Table{First: p.sendTable}, 0
	parts := []*wirev1.Table{part}
	for address := range addresses {
		if size += len(address) + 16; size > l.batchSize() {
			part, size = &wirev1.Table{}, len(address)+16
			parts = append(parts, part)
		}
		part.Routes = append(part.Routes, &wirev1.Route{Address: []byte(address), Consumers: uint32(l.directory.consumers[address])})
	}
	part.Last, part.Version = p.sendTable, l.directory.version
	p.sendTable, p.changed = false, map[string]bool{}
	return parts
}

// applyTable applies a part of a peer's table. The caller holds events.
func (l *link) applyTable(p *peer, table *wirev1.Table) {
	if table.GetFirst() {
		p.stale = maps.Clone(p.addresses)
	}
	for _, route := range table.GetRoutes() {
		address := string(route.GetAddress())
		delete(p.stale, address)
		if !l.bus.SetRemote(p.id, address, int(route.GetConsumers()&math.MaxInt32)) {
			l.countMalformed()
		} else if p.addresses[address] = true; route.GetConsumers() == 0 {
			delete(p.addresses, address)
		}
	}
	whole := table.GetLast() && p.stale != nil
	if whole {
		for address := range p.stale {
			l.bus.SetRemote(p.id, address, 0)
			delete(p.addresses, address)
		}
		p.stale = nil
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if p.inSync = p.inSync || whole; p.inSync && table.GetVersion() != 0 {
		p.version = table.GetVersion()
		l.markDue(p) // to acknowledge it
		l.releaseWaiters()
	}
}
