package entity

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
)

// role is that of the goroutines which read inboxes and reminders.
var role = executor.NewRole("entity")

// registry is the kinds that have been hosted in a runtime.
type registry struct {
	rt      *core.Runtime
	timers  timer.Queue
	inboxes inboxRoom

	mu     sync.Mutex                           // serialises writers
	byName atomic.Pointer[map[string]namesakes] // replaced and never changed, since every call reads it
	listed []*kind                              // the same, in the order in which they came
}

var registries = core.NewService(func(rt *core.Runtime) *registry {
	r := &registry{rt: rt}
	r.timers.Init(rt)
	r.byName.Store(new(map[string]namesakes))
	rt.Collectors.Add(r.collect)
	rt.Own(r)
	return r
})

// kindFor returns the kind to which a call goes.
func kindFor(c *call) (*kind, error) {
	rt := c.from.Runtime()
	if k := registries.Of(rt).find(c.to.kind); k != nil {
		return k, nil
	}
	if !c.to.kind.volatile && !storeclient.Has(rt) {
		return nil, fmt.Errorf("%w, and %w", errNoHost, ErrNoStore)
	}
	return nil, errNoHost
}

// namesakes are the kinds of one name. A map is quickest if its key is a string.
type namesakes struct{ durable, volatile *kind }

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
	if named := byName[k.name]; k.volatile {
		byName[k.name] = namesakes{named.durable, k}
	} else {
		byName[k.name] = namesakes{k, named.volatile}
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
		_ = awaitIdle(limit, r.allHosts()) // each host's own stop waits again
	case core.Release:
		r.timers.Close(core.ErrClosed)
	default:
	}
}

func (r *registry) collect(to *core.Collection) {
	for _, k := range r.kinds() {
		sum := stats.Kind{Name: k.name}
		for _, h := range k.allHosts() {
			sum.Active += int(h.active.Load())
			sum.Backlog += h.backlog()
			to.AddMailbox(&h.port, stats.Mailbox{Backlog: h.backlog(), Finished: h.finished.Load()})
		}
		for i := range k.shards {
			sum.Failing += int(k.shards[i].failing.Load())
			sum.Parked += int(k.shards[i].parked.Load())
		}
		to.Kinds = append(to.Kinds, sum)
	}
}
