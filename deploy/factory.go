package deploy

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
)

// Factory makes one verticle from a name, prefix included. It runs in the call that deploys, once for each
// instance, and as a task of an instance that restarts.
type Factory func(name string) (actor.Verticle, error)

type factories struct {
	mu           sync.Mutex
	constructors map[string]func() actor.Verticle
	byPrefix     map[string][]*rankedFactory // lowest order first; replaced, never changed
}

type rankedFactory struct {
	order  int
	create Factory
}

// Named deploys a verticle by name, as Verticle does.
//
// The text before the name's first colon, or with no colon after its last dot, chooses the factories.
// They are tried in order until one makes a verticle. If there are none, the name is looked up among
// those given to Register.
func Named(ctx std.Context, name string, opts ...Option) (*Deployment, error) {
	return deployNamed(ctx, name, applying(opts))
}

func deployNamed(ctx std.Context, name string, configure instance.Configure) (*Deployment, error) {
	caller, err := core.From(ctx)
	if err != nil {
		return nil, err
	}
	return deploy(ctx, managerService.Of(caller.Runtime()).factories.source(name), configure)
}

// Register makes a constructor known to Named. It runs where a [Factory] does.
func (m *Manager) Register(name string, construct func() actor.Verticle) error {
	f := &m.factories
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case name == "":
		return errors.New("deploy: the name to register is empty")
	case construct == nil:
		return fmt.Errorf("deploy: registering %q: %w", name, errNilConstructor)
	case f.constructors[name] != nil:
		return fmt.Errorf("deploy: %q is registered already", name)
	case f.constructors == nil:
		f.constructors = map[string]func() actor.Verticle{}
	}
	f.constructors[name] = construct
	return nil
}

// Names returns the registered names, sorted.
func (m *Manager) Names() []string {
	m.factories.mu.Lock()
	defer m.factories.mu.Unlock()
	return slices.Sorted(maps.Keys(m.factories.constructors))
}

// AddFactory adds a factory for the names with a prefix. Those of one prefix are tried from the lowest
// order up, and no two may have the same.
func (m *Manager) AddFactory(prefix string, order int, factory Factory) (remove func(), err error) {
	f := &m.factories
	f.mu.Lock()
	defer f.mu.Unlock()
	at, taken := slices.BinarySearchFunc(f.byPrefix[prefix], order,
		func(r *rankedFactory, order int) int { return cmp.Compare(r.order, order) })
	switch {
	case prefix == "" || strings.Contains(prefix, ":"):
		return nil, fmt.Errorf("deploy: a factory needs a prefix, with no colon in it, not %q", prefix)
	case factory == nil:
		return nil, errors.New("deploy: the factory is nil")
	case taken:
		return nil, fmt.Errorf("deploy: prefix %q already has a factory of order %d", prefix, order)
	case f.byPrefix == nil:
		f.byPrefix = map[string][]*rankedFactory{}
	}
	added := &rankedFactory{order, factory}
	f.byPrefix[prefix] = slices.Insert(slices.Clone(f.byPrefix[prefix]), at, added)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.byPrefix[prefix] = slices.DeleteFunc(slices.Clone(f.byPrefix[prefix]),
			func(r *rankedFactory) bool { return r == added })
		if len(f.byPrefix[prefix]) == 0 {
			delete(f.byPrefix, prefix)
		}
	}, nil
}

func prefixOf(name string) string {
	if prefix, _, ok := strings.Cut(name, ":"); ok {
		return prefix
	}
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		return name[dot+1:]
	}
	return ""
}

// source keeps to the first factory that succeeds, so that all instances and restarts are alike.
func (f *factories) source(name string) source {
	f.mu.Lock()
	candidates := f.byPrefix[prefixOf(name)]
	f.mu.Unlock()
	if len(candidates) == 0 {
		candidates = []*rankedFactory{{create: f.registered}}
	}
	return source{name: name, create: func() (verticle actor.Verticle, err error) {
		for _, candidate := range candidates {
			if verticle, err = candidate.create(name); err == nil && verticle != nil {
				if len(candidates) > 1 { // only the first call writes, before any instance exists
					candidates = []*rankedFactory{candidate}
				}
				break
			}
		}
		return verticle, err
	}}
}

func (f *factories) registered(name string) (actor.Verticle, error) {
	f.mu.Lock()
	construct := f.constructors[name]
	if construct != nil {
		f.mu.Unlock()
		return construct(), nil
	}
	defer f.mu.Unlock()
	err := fmt.Errorf("no verticle is named %.200q; the known names are %q", name, slices.Sorted(maps.Keys(f.constructors)))
	if len(f.byPrefix) > 0 {
		err = fmt.Errorf("%w, and the known prefixes %q", err, slices.Sorted(maps.Keys(f.byPrefix)))
	}
	return nil, err
}
