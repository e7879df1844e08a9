package ha

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
)

// The lease is divided into fifteen intervals. A holder renews on each, begins to stop after stopAfter without
// success, and cancels what is left at cancelAfter. Others wait out the whole lease on their own clocks,
// from when they first saw the last renewal, so no two clocks need agree.
const (
	intervalsPerLease = 15
	stopAfter         = 11
	cancelAfter       = 14

	maxRetryPause = 30 * time.Second
)

var haRole = executor.NewRole("failover")

// Group is a node's membership of a failover group. Its methods may be called from any goroutine.
type Group struct {
	settings
	rt       *core.Runtime
	cluster  clusterStore
	node     string
	store    store
	interval time.Duration
	alive    context.Context // until the runtime has stopped its deployments
	end      context.CancelFunc
	work     executor.Latch
	wishes   *wishes

	changes  string      // the subject of announce
	changed  signal      // wakes the contender
	reread   atomic.Bool // the bucket may be a new one, so the contender is to begin again
	stopsAll atomic.Bool // the closing runtime is about to stop every deployment
	callers  sync.Map    // by id, the *replaceCall of each Replace under way on this node

	mu      sync.Mutex
	mayHold bool              // the group has its quorum, and no old member
	members map[string]member // the other members, by id
	held    map[string]*lease // by key
	retries map[string]retry  // by key, after a failure on this node
}

type retry struct {
	failures int // in a row
	at       time.Time
}

// clusterStore is what this package needs of the cluster.
type clusterStore interface {
	NodeID() string
	Suspect(node string)
	Conn() *nats.Conn
	Bucket(ctx context.Context, purpose string, ttl time.Duration) (jetstream.KeyValue, jetstream.Stream, error)
}

func join(ctx context.Context, rt *core.Runtime, s settings) (*Group, error) {
	cluster, ok := rt.Cluster.(clusterStore)
	if !ok {
		return nil, errors.New("the runtime is in no cluster: see vertigo.WithCluster")
	}
	g := &Group{
		settings: s, rt: rt, node: cluster.NodeID(), interval: s.leaseTime / intervalsPerLease,
		cluster: cluster, changed: newSignal(), members: map[string]member{}, held: map[string]*lease{}, retries: map[string]retry{},
		wishes: newWishes(),
	}
	var err error
	if g.store.kv, g.store.stream, err = cluster.Bucket(ctx, "failover", 0); err != nil {
		return nil, err
	}
	g.store.conn, g.store.prefix = cluster.Conn(), "v1."+token(s.name)+"."
	silentOld, err := g.refuseOldMembers(ctx)
	if err != nil {
		return nil, err
	}
	g.mayHold = s.quorum == 1 && !silentOld
	if _, joined := rt.Root().Values().LoadOrStore(joinedKey(s.name), g); joined {
		return nil, errors.New("this runtime has joined it already")
	}
	g.alive, g.end = context.WithCancel(context.Background())
	rt.Own((*ownedGroup)(g))
	if rt.Closing() {
		g.end()
		return nil, core.ErrClosed
	}
	g.changes = "vertigo." + strings.TrimPrefix(g.store.kv.Bucket(), "vertigo_failover_") + ".v1.failover.group." + token(s.name)
	g.spawn((&heartbeat{Group: g}).run)
	g.spawn(newContender(g).run)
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

// round bounds the calls of one interval. The next tries again, and holders have their own deadlines.
func (g *Group) round() (context.Context, context.CancelFunc) {
	return context.WithTimeout(g.alive, 4*g.interval+time.Second)
}

// announce has every member look at the records now. One that misses it looks within an interval.
func (g *Group) announce() {
	_ = g.store.conn.Publish(g.changes, nil)
	g.changed.raise()
}

func (g *Group) leases() []*lease {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.held))
}

// signal wakes one goroutine. Any number of raises before it looks count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

type ownedGroup Group

func (o *ownedGroup) OnPhase(phase core.Phase, req *stopping.Request) {
	switch phase {
	case core.Flush: // the last phase before the runtime stops its deployments
		o.wishes.withdraw()
		(*Group)(o).noteOwnStops(req.Context)
	case core.Release:
		o.end()
		_ = o.work.Wait(req.GraceContext) // a lease that is not given back runs out
		if !o.handOver {
			(*Group)(o).endUnwanted(req.GraceContext)
		}
	}
}
