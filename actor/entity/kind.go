package entity

import (
	std "context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/entity/placement"
	"github.com/vertigo/vertigo/internal/entity/spread"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/internal/timer"
)

// kind is one kind's entities and hosts in a runtime. A key's hash picks its shard, and each shard has one host.
type kind struct {
	kindID
	rt       *core.Runtime
	registry *registry
	index    uint64              // in the registry
	client   *storeclient.Client // set, under mu, before any host joins; nil if the kind is volatile
	timers   *timer.Queue
	tracer   *telemetry.Tracer
	metrics  *telemetry.Metrics
	logging  rate.Sometimes // for what may happen to every key at once
	shards   [records.ShardCount]shard
	hosted   atomic.Bool
	commits  stats.CommitTimes

	followUps followUps

	feeds   feedList
	builder chore

	deliveries     delivery.Kind
	members        atomic.Int64 // how many hosts share those
	seeksReminders atomic.Bool  // the next search is to list them

	placement     *placement.Keeper // nil unless its keys may be on other nodes
	peers         *peers.Peers      // nil outside a cluster
	remoteCalls   executor.Latch    // the calls that its shards hold, or have sent to other nodes
	remoteBytes   atomic.Int64
	remoteWatches atomic.Int64 // likewise, but nothing waits for those

	mu      sync.Mutex // taken before any shard's
	hosts   []*host    // that have not ended, oldest first
	joining []*host    // that have feeds to register first
}

func newKind(rt *core.Runtime, id kindID) *kind {
	r := registries.Of(rt)
	k := &kind{kindID: id, rt: rt, registry: r, timers: &r.timers, tracer: telemetry.TracerOf(rt), metrics: telemetry.MetricsOf(rt)}
	k.logging.First, k.logging.Interval = 10, time.Second
	k.deliveries = delivery.Kind{Runtime: rt, Timers: k.timers, Outage: storeclient.ErrUnavailable, Warn: k.warn}
	k.deliveries.Init()
	k.initBuilder()
	if isShared(rt, id) {
		k.peers = peers.Of(rt)
		k.placement = k.newPlacement()
	}
	for i := range k.shards {
		k.shards[i].init(k, uint16(i))
	}
	return k
}

// openKind returns the runtime's kind with that id. The first call reads what the store has of it, unless that is shared.
func openKind(ctx std.Context, rt *core.Runtime, id kindID) (*kind, error) {
	r := registries.Of(rt)
	if k := r.find(id); k != nil {
		return k, nil
	}
	k := newKind(rt, id)
	if !id.volatile && k.placement == nil {
		if err := k.load(ctx); err != nil {
			return nil, err
		}
	}
	return r.add(k), nil
}

// load checks the number of shards, reads their ledgers, and counts the stuck deliveries.
func (k *kind) load(ctx std.Context) error {
	client, err := k.openStore(ctx)
	if err != nil {
		return err
	}
	for i := range k.shards {
		k.shards[i].crashed.Store(client.Crashed())
	}
	key := records.KindKey(k.name, false)
	record, err := client.Get(ctx, key)
	if err != nil {
		return err
	}
	if !record.Found { // its absence means the same, so a failure does no harm
		put := storage.Put(key, records.Unowned(client.Seals()))
		client.Submit(&storeclient.Change{Writes: []storage.Write{put}, Done: func(error) {}})
	} else if _, err := records.DecodeOwners(record.Value); err != nil {
		return err
	}
	ledgers, err := k.readLedgers(ctx)
	if err != nil {
		return err
	}
	for i, l := range ledgers {
		s := &k.shards[i]
		s.mu.Lock() // since reading the feeds may have woken the builder
		s.setLedger(l)
		s.mu.Unlock()
	}
	return k.countStuck(ctx, func(uint16) bool { return true })
}

// openStore gives a durable kind its client, if it has none yet.
func (k *kind) openStore(ctx std.Context) (*storeclient.Client, error) {
	client, err := storeclient.Of(ctx, k.rt)
	k.mu.Lock()
	defer k.mu.Unlock()
	if err == nil && k.client == nil {
		k.client = client
		k.deliveries.Store = client
	}
	return client, err
}

// isHosted reports whether this node has a host that is to have shards.
func (k *kind) isHosted() bool { return k.hosted.Load() }

func (k *kind) shardOf(key string) *shard { return &k.shards[records.ShardOf(key)] }

func (k *kind) allHosts() []*host {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.hosts)
}

// noteJoining lists h until the function that it returns is called.
func (k *kind) noteJoining(h *host) (done func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.joining = append(k.joining, h)
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.joining = slices.DeleteFunc(k.joining, func(other *host) bool { return other == h })
	}
}

// warn logs, but not for every key if they all have the same trouble. The caller holds no lock.
func (k *kind) warn(message string, args ...any) {
	due := false
	k.logging.Do(func() { due = true })
	if due {
		k.rt.Logger.Warn(message, append([]any{"kind", k.name}, args...)...)
	}
}

// join adds a host: in the place of crashed, which was its instance's last life, or as a replacement that
// stands by, or else as one more.
func (k *kind) join(h, crashed *host) {
	k.change(func() {
		if crashed != nil && crashed.is(restarting) {
			k.hosts[slices.Index(k.hosts, crashed)] = h
			crashed.set(gone)
			h.set(serving)
			for i := range k.shards {
				if s := &k.shards[i]; s.host == crashed {
					s.assign(h)
				}
			}
			return
		}
		k.hosts = append(k.hosts, h)
		if !h.ctx.Group().AtTakeOver(func(old, successor *core.Group) (takeOver func(), standsBy bool) {
			if !slices.ContainsFunc(k.hosts, func(other *host) bool { return other.ctx.Group().Within(old) }) {
				return nil, false
			}
			h.successor = successor
			return func() { k.takeOver(old, successor) }, true
		}) {
			h.set(serving)
		}
	})
}

// takeOver gives the shards of one group's hosts to another's, in one step.
func (k *kind) takeOver(old, successor *core.Group) {
	k.change(func() {
		for _, h := range k.hosts {
			switch {
			case h.successor == successor && h.is(standingBy):
				h.set(serving)
			case !h.ctx.Group().Within(old):
			case h.is(serving):
				h.set(leaving)
			case h.is(restarting):
				h.set(gone)
			}
		}
	})
}

// change runs edit, which sets the states of hosts, and then brings the shards into line.
func (k *kind) change(edit func()) {
	var answers []*call
	defer func() { // once no lock is held, since a listener may call back in
		k.pumpDeliveries()
		for _, c := range answers {
			c.answer()
		}
	}()
	k.mu.Lock()
	defer k.mu.Unlock()
	edit()
	k.hosts = slices.DeleteFunc(k.hosts, func(h *host) bool { return h.is(gone) })
	var members []*host
	for _, h := range k.hosts {
		if len(members) < records.ShardCount && (h.is(serving) || h.is(restarting)) {
			members = append(members, h)
		}
	}
	k.shareMemory(members)
	wasHosted := k.hosted.Swap(len(members) > 0)
	owners := make([]*host, records.ShardCount)
	for i := range k.shards {
		owners[i] = k.shards[i].host
	}
	for i, h := range spread.Even(owners, members) {
		if last := owners[i]; h == nil && last != nil && !last.is(gone) {
			h = last // which still serves the turns that are finishing
		}
		k.shards[i].assign(h)
		answers = append(answers, k.shards[i].reviewHosts()...)
	}
	if k.placement != nil && wasHosted != k.isHosted() {
		k.placement.Wake()
	}
	if len(members) > 0 && !k.volatile && k.ownedShards() > 0 {
		k.beginSearch()
	}
	if !k.volatile {
		k.beginBuild()
	}
}

func (k *kind) pumpDeliveries() {
	for i := 0; i < len(k.shards) && !k.volatile; i++ {
		k.shards[i].updateDeliveries(func() {})
	}
}

// shareMemory gives the deliveries their part of the hosts' MaxBytes.
func (k *kind) shareMemory(members []*host) {
	var sum int64
	for _, h := range members {
		sum += min(h.maxBytes, math.MaxInt64/4/records.ShardCount)
	}
	k.deliveries.SetMaxBytes(sum)
	k.members.Store(int64(len(members)))
}
