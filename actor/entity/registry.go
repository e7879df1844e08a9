package entity

import (
	std "context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/quota"
	"github.com/vertigo/vertigo/internal/entity/room"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
)

// role is that of the goroutines that entities start.
var role = executor.NewRole("entity")

// registry is the kinds that have been hosted in a runtime, or called in a cluster.
type registry struct {
	rt      *core.Runtime
	timers  timer.Queue
	inboxes quota.Limiter
	shapes  sync.Map    // from a durable kind's name to its *kindShapes
	ctx     std.Context // ends as the runtime's close does
	cancel  std.CancelFunc

	peers  *peers.Peers   // nil outside a cluster
	relays executor.Latch // other nodes' calls that have not been answered
	post   post
	client atomic.Pointer[storeclient.Client] // of a store that is shared, once any shard has an owner

	watchGroups watchGroups
	builds      sync.Map  // from an indexName to what indexBuild knows
	searcher    chore     // for all the kinds
	suspects    room.Gate // for those that run; see suspect.go

	mu     sync.Mutex                             // serialises writers
	byName atomic.Pointer[map[string]kindsOfName] // replaced and never changed, since every call reads it
	listed []*kind                                // the same, in the order in which they came
}

var registries core.Service[registry]

func init() { registries = core.NewService(newRegistry) } // whose hooks lead back here

func newRegistry(rt *core.Runtime) *registry {
	r := &registry{rt: rt}
	r.timers.Init(rt)
	r.inboxes.Init(rt)
	r.initSearcher()
	r.suspects.Init(suspectsAtOnce, r.start)
	r.byName.Store(new(map[string]kindsOfName))
	r.ctx, r.cancel = std.WithCancel(std.Background())
	rt.Collectors.Add(r.collect)
	if r.peers = peers.Of(rt); r.peers != nil {
		r.peers.Receivers.Add(r.receive)
		r.peers.Interruptions.Add(r.interrupt)
	}
	if !rt.Own(r) {
		r.cancel()
	}
	return r
}

// start runs fn on a goroutine.
func (r *registry) start(fn func()) { r.rt.Go(role, fn) }

// useClient notes the client of a shared store. When a lease ends, its holder may not have handed all its sends over.
func (r *registry) useClient(client *storeclient.Client) {
	if r.client.CompareAndSwap(nil, client) {
		client.LeaseChanges.Add(r.resumeSenders)
		r.start(func() { r.pollMail(client) })
	}
}

// isShared reports whether the kind's keys may be on other nodes.
func isShared(rt *core.Runtime, id kindID) bool {
	return rt.Cluster != nil || !id.volatile && storeclient.IsShared(rt)
}

// kindFor returns the kind to which a call goes.
func kindFor(c *call) (*kind, error) {
	rt := c.from.Runtime()
	r := registries.Of(rt)
	if k := r.find(c.to.kind); k != nil {
		return k, nil
	}
	if isShared(rt, c.to.kind) { // another node may host it
		return r.add(newKind(rt, c.to.kind)), nil
	}
	if !c.to.kind.volatile && !storeclient.Has(rt) {
		return nil, fmt.Errorf("%w, and %w", errNoHost, ErrNoStore)
	}
	return nil, errNoHost
}

// kindsOfName are the kinds of one name. A map is quickest if its key is a string.
type kindsOfName struct{ durable, volatile *kind }

func (r *registry) find(id kindID) *kind {
	found := (*r.byName.Load())[id.name]
	if id.volatile {
		return found.volatile
	}
	return found.durable
}

// add returns the runtime's kind with the id of k, which is k if there was none.
func (r *registry) add(k *kind) *kind {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.find(k.kindID); known != nil {
		return known
	}
	byName := maps.Collect(maps.All(*r.byName.Load()))
	named := byName[k.name]
	if k.volatile {
		byName[k.name] = kindsOfName{named.durable, k}
	} else {
		byName[k.name] = kindsOfName{k, named.volatile}
	}
	k.index = uint64(len(r.listed))
	if k.placement != nil {
		k.placement.Start(r.ctx)
	}
	r.byName.Store(&byName)
	r.listed = append(r.listed, k)
	return k
}

func (r *registry) kinds() []*kind {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.listed
}

func (r *registry) allHosts() (hosts []*host) {
	for _, k := range r.kinds() {
		hosts = append(hosts, k.allHosts()...)
	}
	return hosts
}

// OnPhase lets the calls that have been accepted end while every host is still there, since one turn may need
// another kind's. Hosts may keep each other busy for ever, so it takes at most half the time.
func (r *registry) OnPhase(phase core.Phase, req *stopping.Request) {
	switch phase {
	case core.Flush:
		limit, cancel := req.FirstHalf()
		defer cancel()
		for _, h := range r.allHosts() {
			h.dismissResidents()
		}
		for _, k := range r.kinds() {
			if k.placement != nil {
				k.placement.Wake() // it hands over as soon as the runtime closes
			}
		}
		_ = awaitIdle(limit, r.allHosts()) // each host's own stop waits again
		r.awaitOtherNodes(limit)           // no stop waits for a request of outside code's
	case core.Release:
		r.awaitOtherNodes(req.GraceContext) // sends that have not left by then are dead letters
		r.cancel()
		r.timers.Close(core.ErrClosed)
		r.announceClosing(req.GraceContext)
	default:
	}
}

// awaitOtherNodes waits for this node's calls to keys that are elsewhere. It is brief, since their owner may be down.
func (r *registry) awaitOtherNodes(ctx std.Context) {
	limit, cancel := std.WithTimeout(ctx, handOverWait)
	defer cancel()
	for _, k := range r.kinds() {
		_ = k.remoteCalls.Wait(limit) // the caller goes on in any case
	}
}
