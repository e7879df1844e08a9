package storeclient

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// ErrNoStore means that the runtime has no store.
var ErrNoStore = errors.New("there is no store: give vertigo.New the option WithStore, with one from " +
	"disk.Open or postgres.Open, or with store.Memory for a trial")

var role = executor.NewRole("store")

type backendKey struct{}

// Use makes backend the store of a new runtime, which closes it.
func Use(s *core.Settings, backend storage.Backend) { s.Extensions[backendKey{}] = backend }

// source is where a runtime's client comes from. It is opened when it is first needed, and again after a failure.
type source struct {
	rt      *core.Runtime
	backend storage.Backend // nil unless one was given
	client  atomic.Pointer[Client]

	mu       sync.Mutex
	opening  *opening
	unopened *Client // which each attempt tries to open
	trial    *trial  // the latest, or nil
}

type opening struct {
	done executor.Latch
	err  error // written before done opens
}

var sources = core.NewService(func(rt *core.Runtime) *source { return &source{rt: rt} })

// Start takes charge of the store that a new runtime was given, if any.
func Start(rt *core.Runtime) error {
	backend, _ := rt.Extensions[backendKey{}].(storage.Backend)
	if backend == nil {
		return nil
	}
	if !storage.Claim(backend) {
		return errors.New("vertigo: the store belongs to another runtime, which has not closed, or to a copy")
	}
	s := sources.Of(rt)
	s.backend = backend
	rt.Own(s)
	if traits := backend.Traits(); traits.Exclusive && rt.Cluster != nil {
		return fmt.Errorf("vertigo: the nodes of a cluster cannot share a %s store: leave out WithStore, "+
			"so that they use JetStream, or give each the same PostgreSQL", traits.Name)
	}
	return nil
}

// OnPhase closes the backend, on a goroutine so that a stalled disk cannot hold the close past its deadline.
func (s *source) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Release {
		s.rt.Go(role, func() {
			defer storage.Release(s.backend)
			closeBackend(s.rt, s.backend)
		})
	}
}

func closeBackend(rt *core.Runtime, backend storage.Backend) {
	if err := backend.Close(); err != nil {
		rt.Logger.Error("the store did not close cleanly", "error", err)
	}
}

// Has reports whether the runtime has a store: its own, or else its cluster's.
func Has(rt *core.Runtime) bool { return sources.Of(rt).backend != nil || peers.Of(rt) != nil }

// Of returns the client of the runtime's store, and waits for that to open if need be.
func Of(ctx context.Context, rt *core.Runtime) (*Client, error) {
	s := sources.Of(rt)
	if c := s.client.Load(); c != nil {
		return c, nil
	}
	if !Has(rt) {
		return nil, ErrNoStore
	}
	o := s.open()
	if err := o.done.Wait(ctx); err != nil {
		return nil, err
	}
	if o.err != nil {
		return nil, fmt.Errorf("opening the store: %w", o.err)
	}
	return s.client.Load(), nil
}

// open returns the attempt that is under way or has succeeded, or else begins one.
func (s *source) open() *opening {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.opening != nil {
		return s.opening
	}
	o, c := new(opening), s.unopened
	if c == nil {
		if c = newClient(s.rt, s.backend); !s.rt.Own((*ownedClient)(c)) {
			o.err = core.ErrClosed
			return o
		}
		s.unopened = c
	}
	s.opening = o
	o.done.Add(1)
	s.rt.Go(role, func() {
		defer o.done.Done()
		if o.err = c.open(); o.err == nil {
			s.client.Store(c)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.opening = nil
	})
	return o
}

// IsShared reports whether other processes may use the runtime's store too. It does not open the store.
func IsShared(rt *core.Runtime) bool {
	backend, _ := rt.Extensions[backendKey{}].(storage.Backend)
	return rt.Cluster != nil || backend != nil && !backend.Traits().Exclusive
}

// InUse reports whether the runtime was given a store, or has opened its cluster's. Otherwise Of might create one.
func InUse(rt *core.Runtime) bool {
	s := sources.Of(rt)
	return s.backend != nil || s.client.Load() != nil
}
