package cluster

import (
	"context"
	"errors"
	"maps"
	"math"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// directory is this node's addresses as others should know them. Each node is the one authority on its own addresses,
// so there is nothing to agree on: it sends changes, and the whole table when asked. The link's mutex guards the directory.
type directory struct {
	consumers map[string]packet.Consumers
	version   uint64
	withdrawn bool
	waiters   executor.WaitList[uint64] // by version, and in that order
}

// announceTimeout is how long a registration waits for a node that does not acknowledge it.
const announceTimeout = 900 * time.Millisecond

func (l *link) Announce(address string, consumers packet.Consumers) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := &l.directory
	if d.withdrawn {
		return
	}
	d.consumers[address] = consumers
	if consumers.Count == 0 {
		delete(d.consumers, address)
	}
	d.version++
	for _, p := range l.peers {
		p.changed[address] = true
		l.markDue(p)
	}
}

func (l *link) Withdraw(ctx context.Context) {
	l.mu.Lock()
	d := &l.directory
	d.consumers, d.withdrawn, d.version = nil, true, d.version+1
	for _, p := range l.peers {
		p.sendTable = true
		l.markDue(p)
	}
	l.mu.Unlock()
	if l.AwaitAnnounced(ctx) == nil {
		l.awaitPeers(ctx, func(p *peer) bool { return p.acknowledged < d.version || p.drained >= d.version })
	}
}

// awaitPeers waits, while there is a connection, until each peer is done or silent.
func (l *link) awaitPeers(ctx context.Context, done func(*peer) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	busy := func() bool {
		for _, p := range l.peers {
			if !p.silent && !done(p) {
				return true
			}
		}
		return false
	}
	for l.stats.Connected && busy() && l.progress.Wait(ctx, &l.mu, struct{}{}) == nil {
	}
}

func (l *link) AwaitAnnounced(ctx context.Context) error {
	l.mu.Lock()
	version := l.directory.version
	l.mu.Unlock()
	limit, cancel := context.WithTimeout(ctx, announceTimeout)
	defer cancel()
	if err := l.awaitKnown(limit); err == nil || !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.peers {
		p.lagging = p.lagging || p.acknowledged < version || p.version == 0
	}
	l.releaseWaiters()
	return nil
}

// awaitKnown waits until the live nodes have the table as it is now.
func (l *link) awaitKnown(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.directory.version <= l.knownVersion() {
		return nil
	}
	return l.directory.waiters.Wait(ctx, &l.mu, l.directory.version)
}

// releaseWaiters ends the waits that every peer has satisfied. The caller holds mu.
func (l *link) releaseWaiters() {
	l.progress.WakeAll()
	if waiters := &l.directory.waiters; !waiters.Empty() {
		known := l.knownVersion()
		waiters.WakeWhile(func(version uint64) bool { return version <= known })
	}
}

// knownVersion returns the latest version that every live node has, lagging nodes aside. With no connection no node is live, and
// they all get the table when the connection is back. The caller holds mu.
func (l *link) knownVersion() uint64 {
	known := uint64(math.MaxUint64)
	if l.stats.Connected && !l.leaving {
		for _, p := range l.peers {
			if p.lagging {
				continue
			}
			known = min(known, p.acknowledged)
			if p.version == 0 {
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
		route := routeOf(address, l.directory.consumers[address])
		routeSize := proto.Size(route) + 8
		size += routeSize
		if size > l.batchSize() {
			part, size = &wirev1.Table{}, routeSize
			parts = append(parts, part)
		}
		part.Routes = append(part.Routes, route)
	}
	part.Last, part.Version = p.sendTable, l.directory.version
	p.sendTable, p.changed = false, map[string]bool{}
	return parts
}

// applyTable applies a part of a peer's table. The caller holds events.
func (l *link) applyTable(p *peer, table *wirev1.Table) {
	if len(table.GetRoutes()) > 0 {
		l.mu.Lock()
		p.consumesNothing = false // before any sender can find the routes
		l.mu.Unlock()
	}
	if table.GetFirst() {
		p.stale = maps.Clone(p.addresses)
	}
	for _, route := range table.GetRoutes() {
		address := string(route.GetAddress())
		delete(p.stale, address)
		if !l.bus.SetRemote(p.id, address, consumersOf(route)) {
			l.countMalformed()
		} else if route.GetConsumers() == 0 {
			delete(p.addresses, address)
		} else {
			p.addresses[address] = true
		}
	}
	whole := table.GetLast() && p.stale != nil
	if whole {
		for address := range p.stale {
			l.bus.SetRemote(p.id, address, packet.Consumers{})
			delete(p.addresses, address)
		}
		p.stale = nil
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if p.inSync = p.inSync || whole; p.inSync && table.GetVersion() != 0 {
		p.version, p.drainedAt = table.GetVersion(), p.queue.pushed
		// A sender that chose the peer a moment ago must not queue a message behind drainedAt, since the peer may be closing.
		p.consumesNothing = len(p.addresses) == 0
		l.markDue(p) // to acknowledge the version
		l.releaseWaiters()
	}
}
