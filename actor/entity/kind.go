package entity

import (
	"cmp"
	std "context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/spread"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

// kind is one kind's entities and hosts in a runtime. A key's hash picks its shard, and each shard has one host.
type kind struct {
	kindID
	rt      *core.Runtime
	index   uint64              // in the registry
	client  *storeclient.Client // set before any shard is owned; nil if it is volatile and not shared
	timers  *timer.Queue
	tracer  *telemetry.Tracer
	metrics *telemetry.Metrics
	logging rate.Sometimes // for what may happen to every key at once
	shards  [shardCount]shard
	hosted  atomic.Bool
	commits stats.CommitTimes

	placement   *placement     // nil unless its keys may be on other nodes
	remoteCalls executor.Latch // the calls that its shards hold, or have sent to other nodes
	remoteBytes atomic.Int64

	mu                     sync.Mutex // taken before any shard's
	hosts                  []*host    // that have not ended, oldest first
	searching, searchAgain bool
}

func newKind(rt *core.Runtime, id kindID) *kind {
	k := &kind{kindID: id, rt: rt, timers: &registries.Of(rt).timers, tracer: telemetry.TracerOf(rt), metrics: telemetry.MetricsOf(rt)}
	k.logging.First, k.logging.Interval = 10, time.Second
	if isShared(rt, id) {
		k.placement = new(placement)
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

// load checks the number of shards, and counts the stuck deliveries.
func (k *kind) load(ctx std.Context) (err error) {
	if k.client, err = storeclient.Of(ctx, k.rt); err != nil {
		return err
	}
	record, err := k.client.Get(ctx, k.recordKey())
	if err != nil {
		return err
	}
	if !record.Found { // its absence means the same, so a failure does no harm
		put := storage.Put(k.recordKey(), records.Encode(&storev1.Kind{Shards: shardCount}))
		k.client.Submit(&storeclient.Change{Writes: []storage.Write{put}, Done: func(error) {}})
	} else if _, err := decodeOwners(record.Value); err != nil {
		return err
	}
	return k.countStuck(ctx, func(uint16) bool { return true })
}

// countStuck counts the stuck deliveries of some shards, which are not served yet, so that no turn can change them.
func (k *kind) countStuck(ctx std.Context, wanted func(index uint16) bool) error {
	found, err := k.client.Shards(ctx, storage.Stuck, k.name)
	for _, index := range found {
		s := &k.shards[index%shardCount]
		if err == nil && wanted(index) {
			var keys []storage.Key
			keys, err = k.client.Keys(ctx, storage.Range{Partition: s.partition(storage.Stuck)})
			all := int32(len(keys))
			failing := int32(len(slices.DeleteFunc(keys, isParked)))
			s.failing.Store(failing)
			s.parked.Store(all - failing)
		}
	}
	return err
}

// isHosted reports whether this node has a host that is to have shards.
func (k *kind) isHosted() bool { return k.hosted.Load() }

func (k *kind) shardOf(key string) *shard { return &k.shards[shardOf(key)] }

func (k *kind) allHosts() []*host {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.hosts)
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
		if len(members) < shardCount && (h.is(serving) || h.is(restarting)) {
			members = append(members, h)
		}
	}
	wasHosted := k.hosted.Swap(len(members) > 0)
	owners := make([]*host, shardCount)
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
		k.placement.wake()
	}
	if len(members) > 0 && !k.volatile && k.ownedShards() > 0 {
		k.beginSearch()
	}
}

// beginSearch has the shards find the sends and reminders that the store has for them. The caller holds mu.
func (k *kind) beginSearch() {
	k.searchAgain = true
	if !k.searching {
		k.searching = true
		k.rt.Go(role, k.search)
	}
}

func (k *kind) search() {
	for {
		k.mu.Lock()
		k.searching, k.searchAgain = k.searchAgain && !k.rt.Closing(), false
		over := !k.searching
		k.mu.Unlock()
		if over {
			return
		}
		err := cmp.Or(k.searchIn(storage.Inboxes, (*shard).rescanInboxes), k.searchIn(storage.Due, (*shard).rescanReminders))
		if err != nil && !k.rt.Closing() {
			k.warn("the stored sends and reminders could not be listed", "error", err)
			k.rt.Pause(longestStorePause, new(executor.Signal))
			k.mu.Lock()
			k.searchAgain = true
			k.mu.Unlock()
		}
	}
}

func (k *kind) searchIn(table storage.Table, rescan func(*shard)) error {
	found, err := k.client.Shards(std.Background(), table, k.name)
	for _, index := range found {
		s := &k.shards[index%shardCount]
		s.mu.Lock()
		if s.state() == owned {
			rescan(s)
			s.pump()
		}
		s.unlockAndAnswer()
	}
	return err
}
