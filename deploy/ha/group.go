package ha

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// The lease is divided into fifteen intervals. A holder renews on each, begins to stop after stopAfter without
// success, and cancels what is left at cancelAfter. Others wait out the whole lease on their own clocks,
// from when they first saw the record's revision, so no two clocks need agree.
const (
	intervalsPerLease = 15
	stopAfter         = 11
	cancelAfter       = 14

	maxRetryPause = 30 * time.Second
)

var haRole = core.NewRole("failover")

// Group is a node's membership of a failover group. Its methods may be called from any goroutine.
type Group struct {
	settings
	rt       *core.Runtime
	node     string
	store    store
	interval time.Duration
	alive    context.Context // until the runtime has stopped its deployments
	end      context.CancelFunc
	work     executor.Latch

	observations map[string]observation // by key; the polling goroutine owns it

	mu      sync.Mutex
	quorate bool
	held    map[string]*lease // by key
	retries map[string]retry  // by key, after a failure on this node
}

// observation is when a key's present revision was first seen.
type observation struct {
	revision uint64
	since    time.Time
	changed  bool // the revision has been seen to change; a dead node's never does
}

type retry struct {
	pause time.Duration
	at    time.Time
}

// clusterStore is what this package needs of the cluster.
type clusterStore interface {
	NodeID() string
	Conn() *nats.Conn
	Bucket(ctx context.Context, purpose string, ttl time.Duration) (jetstream.KeyValue, jetstream.Stream, error)
}

func join(ctx context.Context, rt *core.Runtime, s settings) (*Group, error) {
	cluster, ok := rt.Cluster.(clusterStore)
	if !ok {
		return nil, errors.New("the runtime is in no cluster: see vertigo.WithCluster")
	}
	g := &Group{
		settings: s, rt: rt, node: cluster.NodeID(), interval: s.leaseTime / intervalsPerLease, quorate: s.quorum == 1,
		observations: map[string]observation{}, held: map[string]*lease{}, retries: map[string]retry{},
	}
	var err error
	if g.store.kv, g.store.stream, err = cluster.Bucket(ctx, "failover", 0); err != nil {
		return nil, err
	} else if _, joined := rt.Root().Values().LoadOrStore(joinedKey(s.name), g); joined {
		return nil, errors.New("this runtime has joined it already")
	}
	g.store.conn, g.store.prefix = cluster.Conn(), "v1."+token(s.name)+"."
	g.alive, g.end = context.WithCancel(context.Background())
	if rt.Own((*ownedGroup)(g)); rt.Closing() {
		g.end()
		return nil, core.ErrClosed
	}
	g.spawn(g.watch)
	return g, nil
}

type joinedKey string

func (g *Group) spawn(fn func()) {
	g.work.Add(1)
	g.rt.Go(haRole, func() {
		defer g.work.Done()
		fn()
	})
}

// attempt bounds one call to JetStream, which during an election is never answered.
func (g *Group) attempt(parent context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(parent, max(g.interval, 250*time.Millisecond))
}

func (g *Group) watch() {
	failing := false
	for ok := true; ok && !g.rt.Closing(); ok = core.Sleep(g.alive, g.interval) == nil {
		limit, cancel := context.WithTimeout(g.alive, 4*g.interval+time.Second)
		err := g.poll(limit) // the next interval tries again, and holders have their own deadlines
		cancel()
		if err != nil && !failing && !g.rt.Closing() {
			g.rt.Logger.Warn("the failover group cannot reach its store", "group", g.name, "error", err)
		}
		failing = err != nil
	}
	limit, cancel := g.attempt(context.Background())
	defer cancel()
	g.forget(limit, g.store.memberKey(g.node))
}

func (g *Group) forget(ctx context.Context, member string) {
	_ = g.store.stream.Purge(ctx, jetstream.WithPurgeSubject(g.store.subject(member))) // another node will, if not
}

// observe notes a key's revision.
func (g *Group) observe(key string, revision uint64) observation {
	if last, known := g.observations[key]; revision > last.revision {
		g.observations[key] = observation{revision, time.Now(), known}
	}
	return g.observations[key]
}

func (g *Group) poll(ctx context.Context) error {
	if _, err := g.store.kv.Put(ctx, g.store.memberKey(g.node), nil); err != nil {
		return err
	}
	records, members, err := g.store.keys(ctx)
	if err != nil {
		return err
	}
	maps.DeleteFunc(g.observations, func(key string, _ observation) bool {
		return !slices.Contains(records, key) && !slices.Contains(members, key)
	})
	g.mu.Lock()
	maps.DeleteFunc(g.retries, func(key string, _ retry) bool { return !slices.Contains(records, key) })
	g.mu.Unlock()
	live := 1
	for _, key := range members {
		entry, err := g.store.kv.Get(ctx, key)
		if errors.Is(err, jetstream.ErrKeyNotFound) || key == g.store.memberKey(g.node) {
			continue
		} else if err != nil {
			return err
		}
		if seen := g.observe(key, entry.Revision()); seen.changed && time.Since(seen.since) < stopAfter*g.interval {
			live++
		} else if time.Since(seen.since) > 4*g.leaseTime {
			g.forget(ctx, key)
		}
	}
	g.setQuorate(live >= g.quorum)
	for _, key := range records {
		if r, err := g.store.read(ctx, key); err == nil {
			g.contend(ctx, r)
		} else if errors.Is(err, ErrNotDeployed) && r.revision != 0 {
			_ = g.store.sweep(ctx, r) // or the next interval does
		}
	}
	return nil
}

func (g *Group) setQuorate(quorate bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.quorate = quorate; !quorate {
		for _, l := range g.held {
			l.lose(errNoQuorum)
		}
	}
}

// contend takes a lease that is free or has run out.
func (g *Group) contend(ctx context.Context, r record) {
	seen := g.observe(r.key, r.revision)
	g.mu.Lock()
	held, eligible := g.held[r.key] != nil, g.quorate && time.Now().After(g.retries[r.key].at)
	g.mu.Unlock()
	mine := r.GetHolder() == g.node // left from before a cut, and stopped since
	switch expired := seen.revision == r.revision && time.Since(seen.since) >= time.Duration(r.GetLeaseNanos()); {
	case held || r.GetHolder() != "" && !mine && !expired:
	case r.GetUndeployed():
		_ = g.store.erase(ctx, r) // or another node has
	case eligible:
		_, _ = g.acquire(ctx, r, false) // another node was first, or the next interval tries again
	}
}

type ownedGroup Group

func (o *ownedGroup) OnPhase(phase core.Phase, req *core.StopRequest) {
	if phase == core.Release {
		o.end()
		_ = o.work.Wait(req.GraceContext) // a lease that is not given back runs out
	}
}
