package deploy

import (
	"cmp"
	std "context"
	"maps"
	"slices"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
)

// Manager knows a runtime's deployments and how to make verticles from names.
// Its methods may be called from any goroutine.
type Manager struct {
	rt        *core.Runtime
	factories factories

	mu       sync.Mutex // taken before a deployment's own
	byID     map[string]*Deployment
	shrinker container.Shrinker[string, *Deployment]
	top      children
	started  uint64
}

var managerService = core.NewService(func(rt *core.Runtime) *Manager {
	m := &Manager{rt: rt, byID: map[string]*Deployment{}}
	rt.Own((*ownedManager)(m))
	rt.Collectors.Add(m.collect)
	return m
})

func (m *Manager) collect(s *core.Collection) {
	m.mu.Lock()
	type ranked struct {
		*Deployment
		rank uint64
	}
	all := make([]ranked, 0, len(m.byID))
	for _, d := range m.byID {
		all = append(all, ranked{d, d.listed - 1}) // which puts those that are starting last
	}
	m.mu.Unlock()
	slices.SortFunc(all, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	for _, d := range all {
		d.mu.Lock()
		for _, g := range d.generations {
			s.Generations = append(s.Generations, g.observed())
		}
		d.mu.Unlock()
	}
}

// From returns the manager of the runtime that ctx derives from. It panics if there is none.
func From(ctx std.Context) *Manager {
	owner, err := core.From(ctx)
	if err != nil {
		panic(err)
	}
	return managerService.Of(owner.Runtime())
}

// List returns the deployments that have started and not ended, children too, in the order that they started.
func (m *Manager) List() []*Deployment {
	m.mu.Lock()
	defer m.mu.Unlock()
	list := slices.DeleteFunc(slices.Collect(maps.Values(m.byID)), func(d *Deployment) bool { return d.listed == 0 })
	slices.SortFunc(list, byStart)
	return list
}

func byStart(a, b *Deployment) int {
	return cmp.Or(cmp.Compare(a.listed, b.listed), cmp.Compare(a.admitted, b.admitted))
}

// Find returns the listed deployment with that id, or nil.
func (m *Manager) Find(id string) *Deployment {
	m.mu.Lock()
	defer m.mu.Unlock()
	if d := m.byID[id]; d != nil && d.listed != 0 {
		return d
	}
	return nil
}

// admit adds d to the tree and spawns its first generation, unless its parent or the runtime admits no more.
func (m *Manager) admit(d *Deployment, g *generation) error {
	m.mu.Lock()
	d.siblings = &m.top
	if d.parent != nil {
		d.siblings = m.childrenOf(d.parent)
	}
	if m.rt.Closing() || d.siblings == nil || d.parent != nil && d.parent.Reached(core.Children|core.Cancel) {
		m.mu.Unlock()
		return core.ErrClosed
	}
	m.started++
	m.byID[d.id], d.admitted = d, m.started
	d.siblings.members.Push(&d.link, d)
	d.siblings.enrol(d, g.group.Name)
	d.mu.Lock()
	defer d.mu.Unlock()
	m.mu.Unlock()
	g.group.Lasting = lastingID(d.parent, g.group.Name, d.ordinal)
	d.current = g
	g.spawn()
	return nil
}

// list commits a deployment whose every Start has succeeded.
func (m *Manager) list(g *generation) error {
	d := g.deployment
	m.mu.Lock()
	defer m.mu.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopping || m.rt.Closing() {
		return ErrUndeployed
	}
	m.started++
	d.listed = m.started
	return nil
}

func (m *Manager) forget(d *Deployment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.shrinker.Delete(&m.byID, d.id)
	d.siblings.members.Remove(&d.link)
	d.siblings.strike(d)
}

// encloses reports whether c belongs to d or to a descendant.
func (m *Manager) encloses(d *Deployment, c *core.Context) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for c != nil {
		owner := m.byID[c.Group().ID]
		if owner == nil || owner == d {
			return owner == d
		}
		c = owner.parent
	}
	return false
}
