package server

import (
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
)

// registry is a runtime's sockets and diallers. Its mutex also guards the membership of each socket.
type registry struct {
	rt *core.Runtime

	mu       sync.Mutex
	shared   map[endpoint]*socket
	all      container.List[*socket]
	diallers map[*core.Context]*dialler
}

var registryService = core.NewService(func(rt *core.Runtime) *registry {
	r := &registry{rt: rt, shared: map[endpoint]*socket{}, diallers: map[*core.Context]*dialler{}}
	rt.Collectors.Add(r.collect)
	return r
})

func (r *registry) collect(into *core.Collection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s := range r.all.All() {
		if s.listener == nil { // it is being bound
			continue
		}
		into.Servers = append(into.Servers, stats.Server{
			Protocol: s.protocolName(), Address: s.listener.Addr().String(), Members: s.holders,
			Connections: int(s.open.Load()), Accepted: s.accepted, Refused: s.refused.Load(),
		})
	}
}

// hold returns the socket for an endpoint, binding it if the caller is the first.
func (r *registry) hold(owner *core.Context, at endpoint, set settings) (*socket, error) {
	r.mu.Lock()
	s := r.shared[at]
	if s == nil {
		s = &socket{registry: r, at: at, settings: set}
		s.settings.middleware, s.changed.L = nil, &r.mu
		s.bound.Add(1)
		r.all.Push(&s.link, s)
		if !at.private {
			r.shared[at] = s
		}
		r.rt.Go(acceptRole, s.run) // binding may look a name up, so not even that is done on a loop
	} else if err := s.settings.admits(set); err != nil {
		r.mu.Unlock()
		return nil, err
	}
	s.holders++
	r.mu.Unlock()

	err := s.bound.Wait(owner.Public())
	if err == nil {
		err = s.bindErr
	}
	if err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}
