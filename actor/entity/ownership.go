package entity

import (
	std "context"
	"errors"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/ledger"
	"github.com/vertigo/vertigo/internal/entity/placement"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// placedShards is a kind's shards as package placement sees them. shardstate.go takes each through a hand-over.
type placedShards struct {
	kind     *kind
	revision uint64 // the last that Follow was given
}

func (k *kind) newPlacement() *placement.Keeper {
	return placement.New(placement.Config{
		Runtime:  k.rt,
		Timers:   k.timers,
		Key:      records.KindKey(k.name, k.volatile),
		Shards:   &placedShards{kind: k},
		Announce: k.announceOwners,
		Warn:     k.warn,
	})
}

func (k *kind) announceOwners(node string, record []byte) {
	m := &wirev1.EntityMessage{Type: wirev1.EntityMessage_TYPE_PLACEMENT, Entity: k.wireKey(""), Body: record}
	_ = sendToNode(k.peers, node, m, nil) // or else the node reads the record in time
}

func (p *placedShards) Hosted() bool { return p.kind.isHosted() }

func (p *placedShards) Waiting() bool {
	return p.kind.remoteCalls.Count() > 0 || p.kind.remoteWatches.Load() > 0
}

func (p *placedShards) Follow(o *records.Owners, lease *storeclient.Lease) {
	client, _ := storeclient.Of(p.kind.registry.ctx, p.kind.rt) // it is open, since there is a lease
	p.kind.registry.useClient(client)
	for i := range p.kind.shards {
		p.kind.shards[i].follow(o.Shards[i], lease)
	}
	if o.Sealed && o.Revision != p.revision && !p.kind.volatile { // a node that has joined may have brought a feed
		p.kind.feeds.doubt()
	}
	p.revision = o.Revision
}

func (p *placedShards) Drained(index uint16, epoch uint64) bool {
	s := &p.kind.shards[index]
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state() == drained && s.route.epoch == epoch
}

func (p *placedShards) FailWaiting(madeBy timer.Instant, cause error) {
	if errors.Is(cause, placement.ErrNoHost) {
		cause = errNoHost
	}
	for i := range p.kind.shards {
		p.kind.shards[i].failHeld(madeBy, cause)
	}
}

func (p *placedShards) Serve(ctx std.Context) error { return p.kind.serveArrivals(ctx) }

// serveArrivals begins to serve the shards that this node has been given.
func (k *kind) serveArrivals(ctx std.Context) error {
	epochs := k.arrivals()
	if len(epochs) == 0 {
		return nil
	}
	k.registry.resumeSenders()
	var ledgers [records.ShardCount]*ledger.Ledger
	if !k.volatile {
		// Their last owners' commits come before the record's, and later reads must see them.
		doubts, _ := k.deliveries.Doubts()
		if err := k.client.CatchUp(ctx); err != nil {
			return err
		}
		if err := k.resolveDoubts(ctx, doubts); err != nil { // now, or their first requests would each read an inbox
			return err
		}
		if err := k.countStuck(ctx, func(index uint16) bool { return epochs[index] != 0 }); err != nil {
			return err
		}
		var err error
		if ledgers, err = k.readLedgers(ctx); err != nil {
			return err
		}
	}
	for index, epoch := range epochs {
		k.shards[index].serve(epoch, ledgers[index])
	}
	if !k.volatile {
		k.beginSearch()
		k.beginBuild()
	}
	return nil
}

// arrivals returns the epoch, which is never zero, of each shard that is arriving.
func (k *kind) arrivals() map[uint16]uint64 {
	epochs := map[uint16]uint64{}
	for i := range k.shards {
		s := &k.shards[i]
		s.mu.Lock()
		if s.state() == arriving {
			epochs[s.id.Index] = s.route.epoch
		}
		s.mu.Unlock()
	}
	return epochs
}

// awaitRelease waits until this node has given up its shards, and those that it was about to get, or hosts the kind again.
func (k *kind) awaitRelease(ctx std.Context) {
	isMember := func() bool { return k.ownedShards() > 0 || k.placement.Listed() }
	for isMember() && !k.isHosted() && k.placement.Sync(ctx) == nil {
		if isMember() && core.Sleep(ctx, admissions.First) != nil {
			return
		}
	}
}
